import { Histogram } from "prom-client";
import { DELETED, type Incident } from "../../../events/incident.ts";
import { type HistoryEntry, wentLive } from "../../../events/record.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../../functions/lib/record/fleet-rollout.ts";
import { msOf } from "../../../functions/lib/record/time.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";
import type { Telemetry } from "../telemetry.ts";

const OUTCOMES = ["live", "failed", "blocked", "superseded"] as const;
const KINDS = ["GitRepo", "HelmOp", "Cluster", "Bundle"];
const RECOVERY_BUCKETS = [60, 120, 300, 600, 1200, 1800, 3600, 7200, 14_400, 28_800, 86_400, 259_200];

function outcomeOf(entry: HistoryEntry | undefined): (typeof OUTCOMES)[number] | undefined {
  return entry && wentLive(entry) ? "live" : OUTCOMES.find((outcome) => outcome === entry?.outcome);
}

/** Counts what is written to the records, whoever writes it. An incident that is reopened is timed at each end. */
export function measureOutcomes(telemetry: Telemetry, store: Store): void {
  const rollouts = telemetry.counter("rollouts", "Rollouts, by their first outcome", ["workspace", "outcome"]);
  const recovery = new Histogram({
    name: "fleet_status_recovery_seconds",
    help: "Time from the start of an incident to its end",
    labelNames: ["kind"],
    buckets: RECOVERY_BUCKETS,
    registers: [telemetry.registry],
  });
  // Series that exist at zero let a query see their first increment.
  for (const kind of KINDS) recovery.zero({ kind });
  telemetry.beforeScrape(() => {
    const workspaces = new Set(
      store
        .table(FLEET_ROLLOUT)
        .all()
        .map(({ namespace = "" }) => namespace),
    );
    for (const workspace of workspaces) for (const outcome of OUTCOMES) rollouts.inc({ workspace, outcome }, 0);
  });

  const count = ({ before, after }: ObjectChange<FleetRollout>): void => {
    // A record that appears with a past has been restored.
    if (!before || !after || before.journal?.updatedAt === after.journal?.updatedAt) return;
    const earlier = new Map(before.past.history.map((entry) => [`${entry.recordedAt} ${entry.revision}`, entry]));
    for (const entry of after.past.history) {
      const [outcome, was] = [outcomeOf(entry), earlier.get(`${entry.recordedAt} ${entry.revision}`)];
      // A commit that is replaced before its Job has ended may have changed nothing.
      const isRollout = entry.content !== undefined || outcome !== "superseded";
      if (outcome && isRollout && !outcomeOf(was) && !entry.initial)
        rollouts.inc({ workspace: after.namespace, outcome });
    }
    const keyOf = ({ type, startedAt, endedAt }: Incident): string => `${type} ${startedAt} ${endedAt}`;
    const known = new Set(before.past.incidents.map(keyOf));
    for (const incident of after.past.incidents) {
      const { type, kind = after.owners[0]?.kind, startedAt, endedAt } = incident;
      if (endedAt && type !== DELETED && !known.has(keyOf(incident)))
        recovery.observe({ kind }, Math.max(msOf(endedAt) - msOf(startedAt), 0) / 1000);
    }
  };
  store.subscribe({
    changed: (change) => change.model === FLEET_ROLLOUT && count(change as ObjectChange<FleetRollout>),
  });
}
