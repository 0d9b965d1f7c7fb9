import { isDeepStrictEqual } from "node:util";
import { type Scope, scopeKey } from "../../../events/scope.ts";
import type { KubeObject } from "../../../functions/lib/kube/model.ts";
import { ownedValues } from "../../../functions/lib/reconcile/owned.ts";
import { inputsOf, present, type RepairSlice, seenOf } from "../../../functions/lib/reconcile/repair-slice.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import type { ObjectChange } from "../../../functions/lib/store/table.ts";

/** What the change of one object means to one scope. */
export interface Trigger {
  readonly scope: Scope;
  /** `left`: the object now belongs elsewhere. `owned`: someone, perhaps we, wrote the target's owned fields. */
  readonly reason: "added" | "changed" | "deleted" | "left" | "owned";
  readonly isTarget: boolean;
  readonly fleetReacts: boolean;
}

function between(
  earlier: readonly Scope[],
  later: readonly Scope[],
  exists: boolean,
): Pick<Trigger, "scope" | "reason">[] {
  const [earlierKeys, laterKeys] = [new Set(earlier.map(scopeKey)), new Set(later.map(scopeKey))];
  return [
    ...earlier
      .filter((scope) => !laterKeys.has(scopeKey(scope)))
      .map((scope) => ({ scope, reason: exists ? "left" : "deleted" }) as const),
    ...later.map((scope) => ({ scope, reason: earlierKeys.has(scopeKey(scope)) ? "changed" : "added" }) as const),
  ];
}

/** None where the slice reads nothing that has changed, as after an agent's check-in. */
export function triggersOf(
  slice: RepairSlice,
  store: Store,
  { model, before, after, relisted }: ObjectChange,
): Trigger[] {
  const triggers: Trigger[] = [];
  const { targets } = slice;
  const differs = (part: Parameters<typeof seenOf>[0]): boolean =>
    relisted || !before || !after || !isDeepStrictEqual(seenOf(part, before), seenOf(part, after));

  if (targets.models.includes(model)) {
    const scopesOf = (target?: KubeObject): Scope[] => present(target && targets.scopeOf(target, model.kind));
    const owned = (target: KubeObject): unknown => ownedValues(targets.owned, targets.stored(target));
    const written = before && after && !isDeepStrictEqual(owned(before), owned(after));
    const fleetReacts = targets.fleetReacts?.(before, after) ?? false;
    for (const { scope, reason } of written || differs(targets)
      ? between(scopesOf(before), scopesOf(after), !!after)
      : []) {
      triggers.push({ scope, reason: written && reason === "changed" ? "owned" : reason, isTarget: true, fleetReacts });
    }
  }

  for (const input of inputsOf(slice)) {
    if (input.model !== model || !differs(input)) continue;
    const scopesOf = (object?: KubeObject): Scope[] => (object ? input.scopesOf(object, store) : []);
    const fleetReacts = input.fleetReacts?.(before, after) ?? false;
    for (const one of between(scopesOf(before), scopesOf(after), !!after)) {
      triggers.push({ ...one, isTarget: false, fleetReacts });
    }
  }
  return triggers;
}
