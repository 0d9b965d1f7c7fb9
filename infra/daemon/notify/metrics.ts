import { Counter, Gauge } from "prom-client";
import { isUnrouted, notifiedOf, queuesOf, recordedAt } from "../../../functions/lib/notify/ledger.ts";
import type { RoundOptions } from "../../../functions/lib/notify/round.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { Telemetry } from "../telemetry.ts";

/** For transitions that have not been matched against the destinations. No destination can have this name. */
const ANY = "*";

function gauge(telemetry: Telemetry, name: string, help: string): Gauge<"destination"> {
  return new Gauge({
    name: `fleet_status_${name}`,
    help,
    labelNames: ["destination"],
    registers: [telemetry.registry],
  });
}

/** These come from the records, so the forwarder has them as well. */
export function measureWhatIsOwed(telemetry: Telemetry, store: Store): void {
  const owed = gauge(telemetry, "notifications_owed", "Sources that have something to tell a destination");
  const oldest = gauge(telemetry, "notifications_oldest_owed_seconds", "How long the oldest of them has waited");
  const set = (destination: string, times: readonly number[]): void => {
    const now = Date.now();
    owed.set({ destination }, times.length);
    oldest.set({ destination }, (now - times.reduce((a, b) => Math.min(a, b), now)) / 1000);
  };
  telemetry.beforeScrape(() => {
    const records = store.table(FLEET_ROLLOUT).all();
    owed.reset();
    oldest.reset();
    set(
      ANY,
      records.filter(isUnrouted).map((record) => recordedAt(record, notifiedOf(record).routed + 1)),
    );
    for (const [name, { debts }] of queuesOf(records)) {
      set(
        name,
        debts.map(({ record, sequence }) => recordedAt(record, sequence)),
      );
    }
  });
}

/** For the process that sends. Returns its way to count. */
export function measureSending(telemetry: Telemetry, isFileValid: () => boolean): RoundOptions["count"] {
  const registers = [telemetry.registry];
  const help = "1 while the file of destinations is in use as it is";
  const valid = new Gauge({ name: "fleet_status_destinations_valid", help, registers });
  telemetry.beforeScrape(() => valid.set(Number(isFileValid())));
  const counter = new Counter({
    name: "fleet_status_notifications_total",
    help: "Transitions that were sent, failed and stay owed, or were dropped",
    labelNames: ["destination", "outcome"],
    registers,
  });
  return (destination, outcome, transitions) => counter.inc({ destination, outcome }, transitions);
}
