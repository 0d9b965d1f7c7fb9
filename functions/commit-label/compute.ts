import { COMMIT_LABEL } from "../lib/fleet/labels.ts";
import type { Seen, Verdict } from "../lib/slice/slice.ts";
import type { Bundle, Deployment } from "./fields.ts";

/** Where Fleet could not process the Bundle the old label is the true one, and copying would hide the failure. */
function holdReason(deployment: Deployment, bundle: Seen<Bundle>): string | undefined {
  if (bundle.deleting) return "its Bundle is being deleted";
  if (bundle.fields.unprocessed) return "Fleet has not processed the Bundle's latest generation";
  if (bundle.fields.failed) return "the Bundle's Ready condition reports an error";
  if (deployment.offSchedule) return "it is off schedule, and Fleet may no longer target it";
  return undefined;
}

export function compute(deployment: Seen<Deployment>, [bundle]: readonly Seen<Bundle>[]): Verdict {
  if (!bundle) return { type: "not-ours" };
  const right = { metadata: { labels: { [COMMIT_LABEL]: bundle.fields.commit } } };
  const reason = holdReason(deployment.fields, bundle);
  return reason ? { type: "hold", reason, right } : { type: "write", right };
}
