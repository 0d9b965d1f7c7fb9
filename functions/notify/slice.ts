import { Problem } from "../lib/errors.ts";
import { GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import { withRecords } from "../lib/reconcile/records.ts";
import type { Slice } from "../lib/reconcile/slice.ts";
import { FLEET_ROLLOUT } from "../lib/record/fleet-rollout.ts";
import type { Configuration } from "./notifier.ts";
import { reconcile } from "./reconcile.ts";
import { NAME } from "./report.ts";

/** Tells the destinations what the records hold, and notes in the records what it has told. */
export function notifySlice(read: () => Promise<Configuration>): Slice {
  return {
    name: NAME,
    reads: ({ namespace }) => [FLEET_ROLLOUT, GIT_REPO, HELM_OP].map((model) => ({ model, query: { namespace } })),
    schemas: [],
    recordVerbs: ["watch", "patch"],
    reconcile: (job) => withRecords(NAME, job, () => reconcile(job, read)),
  };
}

/** The slice without destinations. It stands for `notify` in lists of slices, and fails if it is run. */
export const NOTIFY: Slice = notifySlice(async () => {
  throw new Problem("the stage has no destinations; deploy it with the parameter notifySecret");
});
