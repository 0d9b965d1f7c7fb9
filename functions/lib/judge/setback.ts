import type { Setback } from "../../../events/status.ts";
import { SETTLE_MS } from "./clock.ts";
import { isTrouble, type Obstacle } from "./finding.ts";
import type { Context } from "./rules/context.ts";
import type { Rollout } from "./rules/rollout.ts";
import { troubleOf } from "./troubles.ts";

export interface Obstacles {
  /** What the verdict rests on. */
  readonly decisive: readonly Obstacle[];
  /** Between the Bundles and their targets. Their timers keep running while a new commit's Job runs. */
  readonly targetObstacles: readonly Obstacle[];
}

/** Why a rollout has failed or is stuck. Undefined if it is neither. */
export function setbackOf(
  rollout: Rollout,
  { decisive, targetObstacles }: Obstacles,
  context: Context,
): Setback | undefined {
  const { arrived, recordedLive, ownObstacles } = rollout;
  const blame = (obstacles: readonly Obstacle[]): Setback =>
    obstacles.every(({ regressed, finding }) => regressed ?? (recordedLive && finding.type !== "job-failed"))
      ? "breakage"
      : "rollout";
  const overdue = targetObstacles.filter(
    ({ stuckAt, broken }) =>
      (stuckAt !== undefined && context.clock.hasReached(stuckAt)) || (broken?.recurring && broken.hasLasted),
  );
  const waiting = [...targetObstacles, ...(arrived ? ownObstacles : [])];
  const halted = isStuck("targets", waiting, recordedLive, context);

  const failed = [...decisive, ...(arrived ? targetObstacles : [])].filter(({ verdict }) => verdict === "failed");
  const stalled = (arrived ? waiting : ownObstacles).filter(({ finding }) => finding.type === "stalled");
  const lasting = [...failed, ...stalled, ...(arrived ? overdue : [])];
  if (lasting.length > 0) {
    // An older trouble does not fail a rollout whose own deployments are still progressing.
    const isUnderWay =
      !recordedLive && targetObstacles.some(({ stuckAt, regressed }) => stuckAt !== undefined && !regressed);
    return blame(lasting) === "breakage" && isUnderWay ? undefined : blame(lasting);
  }
  if (!arrived) return isStuck("source", ownObstacles, recordedLive, context) ? blame(ownObstacles) : undefined;
  if (!halted) return undefined;
  const others = waiting.filter(({ finding }) => finding.type !== "rollout-held");
  const isAbsence = ({ finding }: Obstacle): boolean =>
    finding.type === "agent-silent" || finding.health === "suspended";
  return others.length > 0 && others.every(isAbsence) ? "absence" : recordedLive ? "breakage" : "rollout";
}

/** Nothing is progressing, and a trouble has lasted past its timeout. */
function isStuck(key: string, obstacles: readonly Obstacle[], recordedLive: boolean, context: Context): boolean {
  const isActive = ({ verdict, finding, stuckAt }: Obstacle): boolean =>
    stuckAt !== undefined || (verdict !== "blocked" && !(verdict === "progressing" && isTrouble(finding)));
  if (obstacles.some(isActive)) return false;
  const troubles = obstacles
    .map(({ finding }) => finding)
    .filter((one) => isTrouble(one) && !troubleOf(one.type).neverStuck);
  // Fleet takes a while to release the next partition of a large site, and a quick one can finish between two evaluations.
  const hold = troubles.find(({ type }) => type === "rollout-held");
  const first = hold ?? troubles[0];
  const limitMs = hold || recordedLive ? context.graceMs : SETTLE_MS;
  return !!first && context.timers.hasRunOut(`standstill of ${obstacles.length} ${key}`, first.since, limitMs);
}
