import type { Scope } from "../../../events/scope.ts";
import type { Kind, Query } from "../kube/kind.ts";
import type { KindField, Slice } from "../slice/slice.ts";
import type { Observed, TargetView, View } from "../slice/view.ts";

/** Where a pass gets its objects: the cluster, or saved files. */
export interface Reader {
  /** Whether a second read can differ from the first. */
  readonly live: boolean;
  /** Why the kind cannot be read from here, if it cannot. An absent kind is never an empty list. */
  absence(kind: Kind): Promise<string | undefined>;
  hasField(field: KindField): Promise<boolean>;
  /** One list for each view, from a single read of their common kind. May hold more than the query selects. */
  read(kind: Kind, query: Query, views: readonly View[]): Promise<Observed[][]>;
}

export type Availability =
  | { readonly type: "available"; readonly targets: readonly TargetView[] }
  | { readonly type: "skipped"; readonly reason: string };

export async function availabilityOf(slice: Slice, reader: Reader, scope: Scope = {}): Promise<Availability> {
  const inputAbsence = await reader.absence(slice.input.kind);
  if (inputAbsence) return { type: "skipped", reason: inputAbsence };

  const named = slice.targets.filter(({ kind }) => kind.kind === scope.kind);
  const candidates = named.length > 0 ? named : slice.targets;
  const absences = await Promise.all(candidates.map(({ kind }) => reader.absence(kind)));
  const targets = candidates.filter((_, index) => absences[index] === undefined);
  if (targets.length === 0) return { type: "skipped", reason: absences.join("; ") };

  if (!slice.needs) return { type: "available", targets };
  for (const field of slice.needs.anyField) if (await reader.hasField(field)) return { type: "available", targets };
  return { type: "skipped", reason: slice.needs.otherwise };
}

export async function readOne<Fields>(reader: Reader, view: View<Fields>, scope: Scope): Promise<Observed<Fields>[]> {
  const [observed = []] = await reader.read(view.kind, view.locate(scope), [view]);
  return observed as Observed<Fields>[];
}
