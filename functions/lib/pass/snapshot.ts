import { overlaps, type Scope, scopeKey } from "../../../events/scope.ts";
import { addTo, type NonEmpty } from "../collections.ts";
import { type Query, queryKey } from "../kube/kind.ts";
import type { Slice } from "../slice/slice.ts";
import type { Observed, TargetView, View } from "../slice/view.ts";
import type { Reader } from "./reader.ts";

export interface Target {
  readonly view: TargetView;
  readonly observed: Observed;
}

/** One scope's objects. */
export interface Unit {
  readonly scope: Scope;
  readonly targets: Target[];
  readonly inputs: readonly Observed[];
}

interface Step {
  readonly key: string;
  readonly views: View[];
  readonly wanted: (() => Promise<boolean>)[];
  readonly lists: Promise<Observed[][]>;
}

/**
 * Reads for several slices, one kind at a time, sharing a list where their orders allow. A slice's targets are always
 * read before its inputs: a stored value that was computed from newer inputs than ours then fails the lock.
 * All calls of `snapshot` must be made in one tick, before the first read starts.
 */
export class ReadPlan {
  readonly #reader: Reader;
  readonly #scope: Scope;
  readonly #steps: Step[] = [];

  constructor(reader: Reader, scope: Scope) {
    this.#reader = reader;
    this.#scope = scope;
  }

  async snapshot(slice: Slice, views: readonly TargetView[]): Promise<Unit[]> {
    const targetReads = views.map((view) => this.#read(view, 0, async () => true));
    const targets = Promise.all(targetReads.map(({ observed }) => observed));
    const hasTargets = (): Promise<boolean> =>
      targets.then(
        (lists) => lists.some((list) => list.length > 0),
        () => false,
      );
    const afterTargets = Math.max(...targetReads.map(({ position }) => position)) + 1;
    const [targetLists, inputs] = await Promise.all([
      targets,
      this.#read(slice.input, afterTargets, hasTargets).observed,
    ]);
    const all = views.flatMap((view, index) => (targetLists[index] ?? []).map((observed) => ({ view, observed })));
    return unitsOf(all, inputs, this.#scope);
  }

  #read(
    view: View,
    earliest: number,
    wanted: () => Promise<boolean>,
  ): { position: number; observed: Promise<Observed[]> } {
    const query = view.locate(this.#scope);
    const key = queryKey(view.kind, query);
    const step =
      this.#steps.slice(earliest).find((candidate) => candidate.key === key) ?? this.#append(key, view, query);
    const column = step.views.push(view) - 1;
    step.wanted.push(wanted);
    return { position: this.#steps.indexOf(step), observed: step.lists.then((lists) => lists[column] ?? []) };
  }

  #append(key: string, { kind }: View, query: Query): Step {
    const views: View[] = [];
    const wanted: Step["wanted"] = [];
    const lists = Promise.allSettled([this.#steps.at(-1)?.lists]).then(async () => {
      const needed = (await Promise.all(wanted.map((ask) => ask()))).includes(true);
      return needed ? this.#reader.read(kind, query, views) : [];
    });
    const step = { key, views, wanted, lists };
    this.#steps.push(step);
    return step;
  }
}

function unitsOf(targets: readonly Target[], inputs: readonly Observed[], within: Scope): Unit[] {
  const inputsByScope = new Map<string, NonEmpty<Observed>>();
  for (const input of inputs) for (const scope of input.scopes) addTo(inputsByScope, scopeKey(scope), input);

  const units = new Map<string, Unit>();
  for (const target of targets) {
    const [scope] = target.observed.scopes;
    if (!scope || !overlaps(scope, within)) continue;
    const key = scopeKey(scope);
    const unit = units.get(key) ?? { scope, targets: [], inputs: inputsByScope.get(key) ?? [] };
    units.set(key, unit);
    unit.targets.push(target);
  }
  return [...units.values()];
}
