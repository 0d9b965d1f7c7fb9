import { GIT_REPO, HELM_OP } from "../lib/fleet/kinds.ts";
import type { RecordWriter } from "../lib/reconcile/record-slice.ts";

/** Its work spans records and needs the destinations, so `run`, `forward` and the handler each drive it themselves. */
export const notify: RecordWriter = {
  name: "notify",
  verbs: ["watch", "patch"],
  reads: [GIT_REPO, HELM_OP].map((model) => ({ model, query: {} })),
};
