import type { SeenVersions } from "../../../events/change-event.ts";
import type { Observation } from "../../../events/record.ts";
import type { Scope } from "../../../events/scope.ts";
import { digest } from "../digest.ts";
import type { Source } from "../fleet/source.ts";
import type { Judgement } from "../judge/judge.ts";
import { isWhole } from "../judge/rules/rollout.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Kind } from "../kube/kind.ts";
import type { FleetRollout } from "../record/fleet-rollout.ts";
import type { Read } from "../store/listing.ts";
import type { Store } from "../store/store.ts";
import type { SliceReport } from "./report.ts";
import type { Log } from "./result-log.ts";
import type { Slice } from "./slice.ts";
import type { WriteOptions } from "./write.ts";

/** What is kept of one judgement of a source. */
export interface Look extends Pick<Judgement, "status" | "memory" | "setback" | "crash"> {
  readonly source: Source;
  /** The revision that its Bundles wholly hold, a digest of that, and whether every cluster runs it in good health. */
  readonly held: { readonly revision: string; readonly content: string; readonly isLive: boolean } | undefined;
  /** A digest of why the Job of the wanted revision has failed, if it has. */
  readonly jobFailure: string | undefined;
}

/** One source, as a process that watches sees it. Its watches can lag. */
export interface View extends Look {
  readonly store: Store;
  /** Whatever has the name of its record. */
  readonly record: FleetRollout | undefined;
  readonly observed: Observation;
}

export interface Due {
  /** When to reconcile, in milliseconds of the wall clock. The slice is asked again first. */
  readonly at: number;
  /** Tells one piece of work from the next. While it stays the same, the reconcile is repeated at growing gaps. */
  readonly key: string;
}

export interface RecordJob extends Pick<WriteOptions, "dryRun" | "signal" | "onWrite"> {
  readonly client: KubeClient;
  /** One source, or all that lie in a wider scope. */
  readonly scope: Scope;
  /** From an event, or from this process's own watches. In a wider scope, only these sources have drifted. */
  readonly observed?: readonly Observation[] | undefined;
  readonly notOlderThan?: SeenVersions | undefined;
  /** Of the one source, in a process that watches. */
  readonly view?: View | undefined;
  /** For what it has to say besides its report. */
  readonly log?: Log | undefined;
  /** Called with a record as the server stored it. */
  readonly onStored?: ((record: FleetRollout) => void) | undefined;
}

/** A slice whose targets are FleetRollouts. They are ours, so it reads and writes them in its own way. */
export interface RecordWriter {
  readonly name: string;
  /** What it may do to FleetRollouts, besides getting and listing them. */
  readonly verbs: readonly ("create" | "patch" | "watch")[];
  /** All else that it reads. */
  readonly reads: readonly Read[];
  /** The kinds whose CRDs it reads. */
  readonly schemas?: readonly Kind[];
}

/** One that a function or a backfill can run. */
export interface RecordReconciler extends RecordWriter {
  /** Mends the drift. It is called only where the CRD is installed, and rejects if it cannot read the scope. */
  reconcile(job: RecordJob): Promise<SliceReport>;
}

/** One that a process which watches follows source by source. */
export interface RecordSlice extends RecordReconciler {
  /** Its drift, if it has or will have any. Pure. */
  due(view: View, now: number): Due | undefined;
}

export function lookOf({ status, memory, setback, crash, rollout }: Judgement): Look | undefined {
  const { source, carried, content, jobsUnseen, ownObstacles } = rollout;
  const failure =
    status.verdict === "failed" && ownObstacles.find(({ finding }) => finding.type === "job-failed")?.finding;
  const jobFailure = failure ? digest(failure.cause ?? failure.message) : undefined;
  // A Job that is not seen may yet add a Bundle.
  const held =
    carried && !(jobsUnseen && status.unproven) ? { revision: carried, content, isLive: isWhole(rollout) } : undefined;
  return source && { source, status, memory, setback, crash, held, jobFailure };
}

export type AnySlice = Slice | RecordWriter;
export type RunnableSlice = Slice | RecordReconciler;

export function isReconciler(slice: AnySlice): slice is RecordReconciler {
  return "reconcile" in slice;
}

export function isRecordSlice(slice: AnySlice): slice is RecordSlice {
  return "due" in slice;
}

export function isRepairSlice(slice: AnySlice): slice is Slice {
  return "targets" in slice;
}
