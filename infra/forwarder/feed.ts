import type { Cause } from "../../events/change-event.ts";
import type { Scope } from "../../events/scope.ts";
import { type Kind, type Query, queryKey, refKey } from "../../functions/lib/kube/kind.ts";
import type { WatchEvent } from "../../functions/lib/kube/watch-events.ts";
import { type Slice, viewsOf } from "../../functions/lib/slice/slice.ts";
import { observe, parseMetadata, type View } from "../../functions/lib/slice/view.ts";
import { type ScopeChange, Tracker } from "./tracker.ts";

interface Route {
  readonly slice: Slice;
  readonly view: View;
  readonly tracker: Tracker;
}

export interface RoutedChange {
  readonly slice: Slice;
  readonly scope: Scope;
  readonly cause: Cause & Pick<ScopeChange, "reason">;
  readonly owned: ScopeChange["owned"];
}

/** One watched list, routed to every slice that has a view of it. */
export class Feed {
  readonly kind: Kind;
  readonly query: Query;
  readonly routes: Route[] = [];
  /** Of the last change since the last list. A list's own version is no use: the server's cache may never reach it. */
  lastVersion: string | undefined;

  constructor(kind: Kind, query: Query) {
    this.kind = kind;
    this.query = query;
  }

  reset(): void {
    this.lastVersion = undefined;
    for (const { tracker } of this.routes) tracker.clear();
  }

  add(object: unknown): void {
    this.#route(object, false);
  }

  apply({ type, object, resourceVersion }: WatchEvent): RoutedChange[] {
    this.lastVersion = resourceVersion;
    return this.#route(object, type === "DELETED");
  }

  sizeOf(view: View, scope: Scope): number {
    return this.routes.find((route) => route.view === view)?.tracker.sizeOf(scope) ?? 0;
  }

  #route(object: unknown, deleted: boolean): RoutedChange[] {
    const metadata = parseMetadata(this.kind, object);
    const { namespace, name, resourceVersion } = metadata;
    const key = refKey(metadata);
    return this.routes.flatMap(({ slice, view, tracker }) => {
      const changes = deleted ? tracker.delete(key) : tracker.put(key, observe(view, object, metadata));
      return changes.map(({ scope, reason, owned }) => ({
        slice,
        scope,
        cause: { reason, kind: this.kind.kind, namespace, name, resourceVersion },
        owned,
      }));
    });
  }
}

/** The feed of each view. Views that would read the same list share one. */
export function feedsFor(slices: readonly Slice[], scope: Scope): Map<View, Feed> {
  const byList = new Map<string, Feed>();
  const byView = new Map<View, Feed>();
  for (const slice of slices) {
    for (const view of viewsOf(slice)) {
      const query = view.locate(scope);
      const key = queryKey(view.kind, query);
      const feed = byList.get(key) ?? new Feed(view.kind, query);
      feed.routes.push({ slice, view, tracker: new Tracker() });
      byList.set(key, feed);
      byView.set(view, feed);
    }
  }
  return byView;
}
