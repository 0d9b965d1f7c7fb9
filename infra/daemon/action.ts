import type { Cause, SeenVersions } from "../../events/change-event.ts";
import type { Scope } from "../../events/scope.ts";
import type { Comparison } from "../../functions/lib/reconcile/evaluate.ts";
import type { Slice } from "../../functions/lib/reconcile/slice.ts";
import type { Key } from "./engine/pacing.ts";
import type { JobResult } from "./engine/scheduler.ts";
import type { Brake } from "./repairs/brake.ts";

/** What the controller keeps of one scope of one slice. */
export class ScopeState implements Key {
  readonly slice: Slice;
  readonly scope: Scope;
  readonly brake: Brake;
  size = 0;
  costMs = 0;
  /** The latest change. */
  cause: Cause = { reason: "start" };
  /** The stored values may come from inputs as new as this version, so older inputs must not overwrite them. */
  writtenAt = "";
  /** The version of the target in the store when a patch from there last conflicted. */
  conflictedAt: string | undefined;
  /** We have already waited a moment for the inputs to reach `writtenAt`. */
  waited = false;
  /** It has not changed since `drifted` was counted. */
  compared = false;
  drifted = 0;
  failed = 0;

  constructor(slice: Slice, scope: Scope, brake: Brake) {
    this.slice = slice;
    this.scope = scope;
    this.brake = brake;
  }

  get group(): string {
    return this.slice.name;
  }

  get notBefore(): number {
    return this.brake.notBefore;
  }
}

export interface Drift {
  readonly tracked: ScopeState;
  readonly findings: Comparison;
}

/** One scope, or a backlog of them that is cheaper to read together. */
export interface Work {
  readonly slice: Slice;
  /** Covers every one of `found`. */
  readonly scope: Scope;
  readonly found: readonly Drift[];
  /** The store's inputs are at least as new as the stored values, so a write may be computed from it. */
  readonly fromStore: boolean;
  readonly notOlderThan: SeenVersions | undefined;
}

/** For more jobs of a slice. `one` is the last for a while, so that job should cover every scope that waits. */
export type Room = "plenty" | "one" | "none";

/** What is done about drift: `run` repairs it, and `forward` announces it. */
export interface Action {
  /** Whether it can do without reading the API server, given a store that is up to date. */
  readonly usesStore: boolean;
  /** Milliseconds of the API server's CPU that it takes to act on a scope of this size. */
  costMs(size: number): number;
  /** Why it is not getting through at the moment, if it is not. */
  readonly trouble?: string | undefined;
  /** In how many milliseconds it wants to act on these findings: zero for now, and undefined for not at all. */
  wantsIn(finding: Drift): number | undefined;
  /** Resolves to a result for each of `found`. Must not reject. */
  act(work: Work): Promise<JobResult[]>;
  /** For an action whose work can outlast its jobs. */
  room?(slice: Slice): Room;
  /** Someone wrote the scope's owned fields. */
  written?(tracked: ScopeState): void;
}
