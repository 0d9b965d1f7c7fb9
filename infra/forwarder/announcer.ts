import { changeEvent, type SeenVersions } from "../../events/change-event.ts";
import { narrow, type Scope, scopeKey } from "../../events/scope.ts";
import { resourceName, selectsAcrossNamespaces } from "../../functions/lib/kube/kind.ts";
import type { Slice } from "../../functions/lib/slice/slice.ts";
import type { View } from "../../functions/lib/slice/view.ts";
import type { Feed, RoutedChange } from "./feed.ts";
import { Outbox } from "./outbox.ts";
import { Pacer } from "./pacer.ts";
import type { Publisher } from "./publisher.ts";
import type { Telemetry } from "./telemetry.ts";

/** A cached list comes in one piece, so a larger scope is left to paged reads. */
const MAX_CACHED_OBJECTS = 5000;

export type SweepReason = "start" | "relist" | "schedule" | "bus-restored";

/** Turns changes into paced events, and sees them published. */
export class Announcer {
  readonly #feeds: ReadonlyMap<View, Feed>;
  readonly #bound: Scope;
  readonly #pacer: Pacer<RoutedChange>;
  readonly #outbox: Outbox;

  constructor(feeds: ReadonlyMap<View, Feed>, bound: Scope, publisher: Publisher, telemetry: Telemetry) {
    this.#feeds = feeds;
    this.#bound = bound;
    this.#outbox = new Outbox(publisher, telemetry);
    this.#pacer = new Pacer({
      announce: ({ slice, scope, cause }) =>
        this.#outbox.add(changeEvent(slice.name, narrow(scope, bound), cause, this.#seenVersions(slice, scope))),
      merged: ({ slice }) => telemetry.mergedChanges.inc({ slice: slice.name }),
      contested: ({ slice, scope, cause }, contested) => {
        telemetry.contested.inc({ slice: slice.name }, contested ? 1 : -1);
        if (contested) telemetry.log("warn", "contested", { slice: slice.name, scope, cause });
        else telemetry.log("info", "no longer contested", { slice: slice.name, scope });
      },
    });
    telemetry.trackBacklog("pacing", this.#pacer);
    telemetry.trackBacklog("publishing", this.#outbox);
  }

  get stalled(): boolean {
    return this.#outbox.stalled;
  }

  change(change: RoutedChange): void {
    const { slice, scope, owned } = change;
    this.#pacer.note({
      key: `${slice.name}:${scopeKey(scope)}`,
      item: change,
      inputs: this.#feeds.get(slice.input)?.sizeOf(slice.input, scope) ?? 0,
      quietMs: slice.fleetGoesFirst?.quietMs,
      owned,
    });
  }

  sweep(slice: Slice, reason: SweepReason): void {
    this.#outbox.add(changeEvent(slice.name, this.#bound, { reason }));
  }

  /** Returns how many scopes could not be published in time. */
  close(graceMs: number): Promise<number> {
    this.#pacer.flush();
    return this.#outbox.close(graceMs);
  }

  /** Lets the function take its costly list from the server's cache, and still see the change that we announce. */
  #seenVersions(slice: Slice, scope: Scope): SeenVersions | undefined {
    const versions = [...slice.targets, slice.input].flatMap((view) => {
      const feed = this.#feeds.get(view);
      const cacheable =
        selectsAcrossNamespaces(view.locate(scope)) && feed && feed.sizeOf(view, scope) <= MAX_CACHED_OBJECTS;
      return cacheable && feed.lastVersion ? [[resourceName(view.kind), feed.lastVersion] as const] : [];
    });
    return versions.length > 0 ? Object.fromEntries(versions) : undefined;
  }
}
