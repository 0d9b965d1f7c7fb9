import type { Scope } from "../../../events/scope.ts";
import { Task } from "../engine/task.ts";
import type { Brake } from "./brake.ts";

export class RepairTask extends Task {
  readonly brake: Brake;
  /** The resourceVersion of the last write to a target. Inputs older than this must not be used to overwrite it. */
  writtenAt = "";
  /** The target's resourceVersion at our last conflict. While the store still has that version, it is stale. */
  conflictedAt: string | undefined;
  /** We have already waited a moment for the inputs to reach `writtenAt`. */
  waited = false;
  /** It has not changed since `drifted` was counted. */
  compared = false;
  /** In a dry run: a digest of what is wrong, and since when it has been just that. */
  drift: { readonly digest: string; readonly since: number } | undefined;

  constructor(slice: string, scope: Scope, brake: Brake) {
    super(slice, scope);
    this.brake = brake;
  }

  override get notBefore(): number {
    return this.brake.notBefore;
  }
}
