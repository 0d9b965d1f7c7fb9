import { narrow, overlaps } from "../../../events/scope.ts";
import { Problem } from "../errors.ts";
import { backfillForRequest, type PassContext, passForEvent } from "../pass/logged-pass.ts";
import type { SliceReport } from "../pass/report.ts";
import type { Slice } from "../slice/slice.ts";
import type { Stage } from "./environment.ts";
import type { Invocation } from "./invocation.ts";

/** Does what an invocation asks, within the stage's parameters. */
export async function serve(
  slice: Slice,
  stage: Stage,
  invocation: Invocation,
  runtime: Pick<PassContext, "cluster" | "log" | "signal">,
): Promise<SliceReport[]> {
  const skip = (reason: string): SliceReport[] => [{ slice: slice.name, checked: 0, entries: [], skipped: reason }];
  if (!stage.slices.includes(slice.name)) return skip("this stage leaves the slice off");

  const context = { ...runtime, slices: [slice], settings: stage.settings, dryRun: stage.dryRun };
  const outside = `this stage serves the namespace ${stage.scope.namespace} only`;
  if (invocation.type === "event") {
    const { detail } = invocation;
    if (!overlaps(detail.scope, stage.scope)) return skip(outside);
    return passForEvent(context, { ...detail, scope: narrow(detail.scope, stage.scope) });
  }

  const { dryRun = false, ...scope } = invocation.request;
  if (!overlaps(scope, stage.scope)) throw new Problem(`refused the payload: ${outside}`);
  return backfillForRequest({ ...context, dryRun: dryRun || stage.dryRun }, narrow(scope, stage.scope));
}
