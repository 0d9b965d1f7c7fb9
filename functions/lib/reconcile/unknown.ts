import { refKey } from "../kube/kind.ts";
import type { KubeObject } from "../kube/model.ts";
import type { Decision } from "./repair-slice.ts";

type Counted = KubeObject & { readonly unknown: string | undefined };

/** A counter or state that we do not know means that this Fleet counts by newer rules than ours. */
export function holdForUnknown(target: Counted, inputs: readonly Counted[]): Decision | undefined {
  const newer = [target, ...inputs].find(({ unknown }) => unknown !== undefined);
  if (!newer) return undefined;
  const subject = newer === target ? "it" : refKey(newer);
  return { type: "hold", reason: `${subject} has ${newer.unknown}, which we do not know; upgrade fleet-status` };
}
