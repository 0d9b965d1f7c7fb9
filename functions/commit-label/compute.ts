import { COMMIT_LABEL } from "../lib/fleet/labels.ts";
import type { JsonObject } from "../lib/json.ts";
import type { Context, Decision } from "../lib/reconcile/repair-slice.ts";
import type { Given, Target } from "./fields.ts";
import { versionHold } from "./guard.ts";

export function labelled({ commit }: Pick<Target, "commit">): JsonObject {
  return { metadata: { labels: { [COMMIT_LABEL]: commit } } };
}

/** Where Fleet could not process the Bundle the old label is the true one, and copying would hide the failure. */
function holdReason(deployment: Target, bundle: Given["bundles"][number]): string | undefined {
  if (bundle.deleting) return "its Bundle is being deleted";
  if (bundle.unprocessed) return "Fleet has not processed the Bundle's latest generation";
  if (bundle.error !== undefined || bundle.hasErrorReason) return "its Bundle reports an error";
  if (deployment.offSchedule) return "it is off schedule, and Fleet may no longer target it";
  return undefined;
}

export function compute(deployment: Target, { bundles: [bundle], controllers }: Given, context: Context): Decision {
  if (!bundle) return { type: "not-ours" };
  const right = labelled(bundle);
  if (deployment.commit === bundle.commit) return { type: "write", right };
  const reason = holdReason(deployment, bundle);
  const hold = reason ? { reason } : versionHold(controllers, context);
  return hold ? { type: "hold", ...hold, right } : { type: "write", right };
}
