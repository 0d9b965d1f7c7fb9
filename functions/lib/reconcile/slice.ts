import type { Observation, WorkspaceObservation } from "../../../events/record.ts";
import type { Scope } from "../../../events/scope.ts";
import type { Kind } from "../kube/kind.ts";
import type { Read } from "../store/listing.ts";
import type { ReadOptions } from "./read.ts";
import type { SliceReport } from "./report.ts";
import type { Log } from "./result-log.ts";
import type { Settings } from "./settings.ts";
import type { WriteOptions } from "./write.ts";

/** One reconcile of a scope. */
export interface Job extends ReadOptions, WriteOptions {
  readonly settings: Settings;
  /** What the forwarder saw of the sources, or the workspace, whose records have drifted. */
  readonly observed?: readonly Observation[] | undefined;
  readonly workspace?: WorkspaceObservation | undefined;
  /** For events that the report does not cover, such as a notification that was sent. */
  readonly log?: Log | undefined;
}

/** Everything that the functions, the command line, the stack and the chart know about a slice. */
export interface Slice {
  readonly name: string;
  /** All that it reads for a scope. */
  reads(scope: Scope): Read[];
  /** The kinds whose CRDs it reads. */
  readonly schemas: readonly Kind[];
  /** For a slice that writes FleetRollouts, what it may do to them besides getting and listing them. */
  readonly recordVerbs?: readonly ("create" | "patch" | "delete" | "watch")[];
  /** Reads the scope and mends its drift. Never rejects: what goes wrong is in the report. */
  reconcile(job: Job): Promise<SliceReport>;
}
