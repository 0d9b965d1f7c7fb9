import * as z from "zod";
import { flag, struct, text } from "../kube/fields.ts";
import { type Selector, selectorSchema } from "../kube/selector.ts";

/** An entry of a Bundle's `targets` or `targetRestrictions`. A cluster must meet every criterion that it has. */
export interface TargetRule {
  readonly clusterName: string;
  readonly clusterSelector: Selector | undefined;
  readonly clusterGroup: string;
  readonly clusterGroupSelector: Selector | undefined;
  readonly doNotDeploy: boolean;
  /** A chart version that takes the place of the Bundle's. */
  readonly chartVersion: string;
}

const optionalSelector = selectorSchema.nullish().transform((selector) => selector ?? undefined);

export const targetRuleSchema: z.ZodType<TargetRule> = z
  .object({
    clusterName: text,
    clusterSelector: optionalSelector,
    clusterGroup: text,
    clusterGroupSelector: optionalSelector,
    doNotDeploy: flag,
    helm: struct({ version: text }),
  })
  .transform(({ helm, ...criteria }) => ({ ...criteria, chartVersion: helm.version }));

export function namesGroups({ clusterGroup, clusterGroupSelector }: TargetRule): boolean {
  return clusterGroup !== "" || clusterGroupSelector !== undefined;
}
