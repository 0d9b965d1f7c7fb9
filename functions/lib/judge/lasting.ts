import { SLOW } from "../../../events/incident.ts";
import type { RolloutStatus, Setback, Warning } from "../../../events/status.ts";
import { RECURRING_MS, STALL_MS } from "./clock.ts";
import { isTrouble, type Obstacle } from "./finding.ts";
import type { Spell, Timers } from "./timers.ts";
import { troubleOf } from "./troubles.ts";
import { isLiveEnough } from "./verdict.ts";

// Which of a source's troubles have lasted long enough to be incidents. A silent agent is its cluster's incident.

/** The key of the timer that runs while the revision has a setback, or any deployment is broken. */
export const BROKEN = "broken";
const SLOW_MS = 60 * 60_000;

/** A trouble that is no setback of the revision, and has lasted. Its timer has its type as the key. */
export interface Lasting extends Pick<Spell, "firstAt" | "recurring"> {
  readonly type: string;
  readonly reason: string;
  readonly next: string | undefined;
}

/** Its troubles, apart from silent agents, which are their clusters'. */
export function ownTroubles({ warnings }: RolloutStatus): Warning[] {
  return warnings.filter((warning) => isTrouble(warning) && warning.type !== "agent-silent");
}

/** Whether the source has a trouble of this type now, for however long. */
export function hasTrouble(status: RolloutStatus, type: string): boolean {
  if (type === SLOW) return !isLiveEnough(status) && status.health !== "suspended";
  return ownTroubles(status).some((warning) => warning.type === type);
}

/** Undefined while the revision has no setback of its own, and no deployment is broken. */
export function brokenSpell(
  setback: Setback | undefined,
  obstacles: readonly Obstacle[],
  timers: Timers,
): Spell | undefined {
  const spells = obstacles.flatMap(({ broken }) => broken ?? []);
  if (spells.length === 0 && (!setback || setback === "absence")) return undefined;
  // Outages of different deployments are not one that comes back.
  return { ...timers.spell(BROKEN, RECURRING_MS), recurring: spells.some(({ recurring }) => recurring) };
}

export function lastingTroubles(status: RolloutStatus, setback: Setback | undefined, timers: Timers): Lasting[] {
  const lasting = new Map<string, Lasting>();
  for (const { type, message: reason, next, since } of ownTroubles(status)) {
    // Any other trouble is the rollout's, until that is live. A suspended cluster's last report can stand for long.
    const limitMs = troubleOf(type).incidentAfterMs ?? (status.verdict === "live" ? STALL_MS : undefined);
    if (limitMs === undefined || lasting.has(type)) continue;
    const { hasLasted, firstAt, recurring } = timers.spell(type, limitMs, since ? Date.parse(since) : undefined);
    if (hasLasted) lasting.set(type, { type, reason, next, firstAt, recurring });
  }
  if (lasting.size > 0 || setback || !hasTrouble(status, SLOW)) return [...lasting.values()];

  // Nothing else explains it, as when commits come faster than they roll out.
  const firstAt = timers.since(SLOW, undefined);
  const reason = `it has not been live for an hour: ${status.reason}`;
  const next = "See which clusters are behind with fleet-status show.";
  return timers.hasReached(firstAt + SLOW_MS) ? [{ type: SLOW, reason, next, firstAt, recurring: false }] : [];
}
