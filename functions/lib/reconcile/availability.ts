import type { Scope } from "../../../events/scope.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Model } from "../kube/model.ts";
import type { SchemaField, Store } from "../store/store.ts";
import { inputsOf, type RepairSlice } from "./repair-slice.ts";

/** The target kinds to read for a scope: the one that it names, or else all. */
export function targetModels({ targets }: RepairSlice, scope: Scope): readonly Model[] {
  const named = targets.models.filter(({ kind }) => kind === scope.kind);
  return named.length > 0 ? named : targets.models;
}

export function requiredInputs(slice: RepairSlice): Model[] {
  return inputsOf(slice).flatMap(({ model, guard }) => (guard ? [] : [model]));
}

function missingKinds(
  slice: RepairSlice,
  scope: Scope,
  absence: (model: Model) => string | undefined,
): string | undefined {
  const targets = targetModels(slice, scope).map(absence);
  return requiredInputs(slice).map(absence).find(Boolean) ?? (targets.every(Boolean) ? targets.join("; ") : undefined);
}

function missingField({ needs }: RepairSlice, store: Store): string | undefined {
  return needs?.anyField.some((field) => store.has(field)) === false ? needs.otherwise : undefined;
}

/** Why the slice cannot run on what the store holds, if it cannot. */
export function skipReason(slice: RepairSlice, store: Store): string | undefined {
  const absence = (model: Model): string | undefined => {
    const { state } = store.table(model);
    return state.name === "unavailable" ? state.reason : undefined;
  };
  return missingKinds(slice, {}, absence) ?? missingField(slice, store);
}

/** `skipReason` for a live cluster, before anything is listed. Notes in the store which CRD fields exist. */
export async function probe(
  client: KubeClient,
  store: Store,
  slice: RepairSlice,
  scope: Scope,
  signal: AbortSignal,
): Promise<string | undefined> {
  const absent = new Set<Model>();
  for (const model of [...requiredInputs(slice), ...targetModels(slice, scope)]) {
    if (!(await client.serves(model, signal))) absent.add(model);
  }
  const missing = missingKinds(slice, scope, (model) => (absent.has(model) ? model.whenAbsent : undefined));
  if (missing) return missing;

  const lookUp = async (field: SchemaField): Promise<boolean> => {
    if (await client.declares(field.kind, field.path, signal)) store.fields.add(field);
    else store.fields.delete(field);
    return store.has(field);
  };
  for (const field of slice.needs?.anyField ?? []) if (await lookUp(field)) break;
  for (const field of slice.asksAbout ?? []) await lookUp(field);
  return missingField(slice, store);
}
