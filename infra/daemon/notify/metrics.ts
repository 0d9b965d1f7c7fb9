import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { Count } from "../../../functions/notify/destination.ts";
import { isUnrouted, notifiedOf, recordedAt } from "../../../functions/notify/ledger.ts";
import { unverifiedQueues } from "../../../functions/notify/queue.ts";
import { ANY_DESTINATION } from "../../../functions/notify/routing.ts";
import type { Telemetry } from "../telemetry.ts";

/** These come from the records, so the forwarder has them as well. */
export function measureWhatIsOwed(
  telemetry: Telemetry,
  store: Store,
  isOn: (records: FleetRollout[]) => boolean,
): void {
  const owed = telemetry.gauge("notifications_owed", "Sources that have something to tell it", ["destination"]);
  const oldest = telemetry.gauge("notifications_oldest_owed_seconds", "The longest such wait", ["destination"]);
  const set = (destination: string, times: readonly number[]): void => {
    const now = Date.now();
    owed.set({ destination }, times.length);
    oldest.set({ destination }, (now - times.reduce((a, b) => Math.min(a, b), now)) / 1000);
  };
  telemetry.beforeScrape(() => {
    const records = store.table(FLEET_ROLLOUT).all();
    owed.reset();
    oldest.reset();
    if (!isOn(records)) return;
    set(
      ANY_DESTINATION,
      records.filter(isUnrouted).map((record) => recordedAt(record, notifiedOf(record).routed + 1)),
    );
    for (const [name, { debts }] of unverifiedQueues(records)) {
      set(
        name,
        debts.map(({ record, owed }) => recordedAt(record, owed.sequence)),
      );
    }
  });
}

/** For the process that sends. Returns its way to count. */
export function measureSending(telemetry: Telemetry, isFileValid: () => boolean): Count {
  const valid = telemetry.gauge("destinations_valid", "1 while the file of destinations is in use as it is", []);
  telemetry.beforeScrape(() => valid.set(Number(isFileValid())));
  const help = "Transitions that were sent, failed and stay owed, or were dropped";
  const counter = telemetry.counter("notifications", help, ["destination", "outcome"]);
  counter.inc({ destination: ANY_DESTINATION, outcome: "dropped" }, 0);
  return (destination, outcome, transitions) => counter.inc({ destination, outcome }, transitions);
}
