import { dump } from "js-yaml";
import { type Kind, resourceName } from "../../functions/lib/kube/kind.ts";
import type { OwnedField } from "../../functions/lib/reconcile/owned.ts";
import { isRepairSlice, type RepairSlice, subresourceOf } from "../../functions/lib/reconcile/repair-slice.ts";
import type { Slice } from "../../functions/lib/reconcile/slice.ts";
import { FLEET_ROLLOUT } from "../../functions/lib/record/fleet-rollout.ts";

const HEADER = `# What each slice may do. \`npm run chart\` writes this file from the declarations in functions/.
#   read:      what it gets, lists and watches
#   schemas:   the CRDs whose schemas it reads
#   patch:     what it patches
#   mayChange: for each map on the way to an owned field, the keys that a patch may change
#   records:   for a slice that writes FleetRollouts and nothing of Fleet's, its verbs on them
`;

const unique = <T>(values: readonly T[]): T[] => [...new Set(values)];

function keysByParent(owned: readonly OwnedField[]): Record<string, string[]> {
  const keys: Record<string, string[]> = {};
  for (const { path } of owned) {
    for (const [depth, key] of path.entries()) {
      const parent = path.slice(0, depth).join(".");
      keys[parent] = unique([...(keys[parent] ?? []), key]);
    }
  }
  return keys;
}

function readRule({ group, plural }: Kind, name?: string): object {
  return { apiGroups: [group], resources: [plural], ...(name && { resourceNames: [name] }) };
}

function readRightsOf({ reads, schemas }: Slice): object {
  // What a slice asks for in the widest scope is all that it ever reads.
  return { read: reads({}).map(({ model, query }) => readRule(model, query.name)), schemas: schemas.map(resourceName) };
}

function patchRightsOf({ targets }: RepairSlice): object {
  return {
    patch: {
      apiGroups: unique(targets.models.map(({ group }) => group)),
      resources: targets.models.map(({ plural }) => [plural, subresourceOf(targets)].filter(Boolean).join("/")),
    },
    mayChange: keysByParent(targets.owned),
  };
}

/** The text of slices.yaml, from which the chart makes the slices' RBAC rules and admission policies. */
export function slicesYaml(slices: readonly Slice[]): string {
  const rights = slices.map((slice) => ({
    [slice.name]: {
      ...readRightsOf(slice),
      ...(isRepairSlice(slice)
        ? patchRightsOf(slice)
        : { records: { ...readRule(FLEET_ROLLOUT), verbs: slice.recordVerbs } }),
    },
  }));
  return HEADER + rights.map((one) => dump(one, { flowLevel: 3 })).join("\n");
}
