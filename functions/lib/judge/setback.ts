import type { Setback } from "../../../events/status.ts";
import { SETTLE_MS } from "./clock.ts";
import { isTrouble, type Obstacle } from "./finding.ts";
import type { Context } from "./rules/context.ts";
import type { Rollout } from "./rules/rollout.ts";
import { troubleOf } from "./troubles.ts";

export interface Obstacles {
  /** What the verdict rests on. */
  readonly decisive: readonly Obstacle[];
  /** What keeps the Bundles from their targets. It is timed also while a new commit is on its way to the Bundles. */
  readonly undone: readonly Obstacle[];
}

/** Why a rollout has failed, or has taken longer than an ordinary one explains. Undefined if it has done neither. */
export function setbackOf(rollout: Rollout, { decisive, undone }: Obstacles, context: Context): Setback | undefined {
  const { arrived, recordedLive, ownObstacles } = rollout;
  const blame = (obstacles: readonly Obstacle[]): Setback =>
    obstacles.every(({ broke, finding }) => broke ?? (recordedLive && finding.type !== "job-failed"))
      ? "breakage"
      : "rollout";
  const overdue = undone.filter(({ stuckAt }) => stuckAt !== undefined && context.clock.hasReached(stuckAt));
  const waiting = [...undone, ...(arrived ? ownObstacles : [])];
  const halted = isAtStandstill("targets", waiting, recordedLive, context);

  const failed = [...decisive, ...(arrived ? undone : [])].filter(({ verdict }) => verdict === "failed");
  const stalled = (arrived ? waiting : ownObstacles).filter(({ finding }) => finding.type === "stalled");
  const lasting = [...failed, ...stalled, ...(arrived ? overdue : [])];
  if (lasting.length > 0) {
    // An older trouble does not decide a rollout whose own deployments are still at work.
    const isUnderWay = !recordedLive && undone.some(({ stuckAt, broke }) => stuckAt !== undefined && !broke);
    return blame(lasting) === "breakage" && isUnderWay ? undefined : blame(lasting);
  }
  if (!arrived) return isAtStandstill("source", ownObstacles, recordedLive, context) ? blame(ownObstacles) : undefined;
  if (!halted) return undefined;
  const others = waiting.filter(({ finding }) => finding.type !== "rollout-held");
  const isAbsence = ({ finding }: Obstacle): boolean =>
    finding.type === "agent-silent" || finding.health === "suspended";
  return others.length > 0 && others.every(isAbsence) ? "absence" : recordedLive ? "breakage" : "rollout";
}

/** Nothing is at work, and a trouble has kept it so for a while. */
function isAtStandstill(key: string, obstacles: readonly Obstacle[], recordedLive: boolean, context: Context): boolean {
  const isAtWork = ({ verdict, finding, stuckAt }: Obstacle): boolean =>
    stuckAt !== undefined || (verdict !== "blocked" && !(verdict === "progressing" && isTrouble(finding)));
  if (obstacles.some(isAtWork)) return false;
  const troubles = obstacles
    .map(({ finding }) => finding)
    .filter((one) => isTrouble(one) && !troubleOf(one.type).neverStuck);
  // Fleet takes a while to release the next partition of a large site, and a quick one can pass between two looks.
  const hold = troubles.find(({ type }) => type === "rollout-held");
  const first = hold ?? troubles[0];
  const limitMs = hold || recordedLive ? context.graceMs : SETTLE_MS;
  return !!first && context.timers.hasRunOut(`standstill of ${obstacles.length} ${key}`, first.since, limitMs);
}
