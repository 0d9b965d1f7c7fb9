import type { Scope } from "../../../events/scope.ts";
import { Task } from "../engine/task.ts";
import type { Brake } from "./brake.ts";

export class RepairTask extends Task {
  readonly brake: Brake;
  /** The stored values may come from inputs as new as this version, so older inputs must not overwrite them. */
  writtenAt = "";
  /** The version of the target in the store when a patch from there last conflicted. */
  conflictedAt: string | undefined;
  /** We have already waited a moment for the inputs to reach `writtenAt`. */
  waited = false;
  /** It has not changed since `drifted` was counted. */
  compared = false;

  constructor(slice: string, scope: Scope, brake: Brake) {
    super(slice, scope);
    this.brake = brake;
  }

  override get notBefore(): number {
    return this.brake.notBefore;
  }
}
