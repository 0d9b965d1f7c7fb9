import { DELETED, SLOW, type StoredIncident, type ToldIncident } from "../../events/incident.ts";
import type { HistoryEntry, State } from "../../events/record.ts";
import type { Setback } from "../../events/status.ts";
import { BROKEN, hasTrouble, ownTroubles } from "../lib/judge/lasting.ts";
import { isLiveEnough } from "../lib/judge/verdict.ts";
import { msOf, timeOf } from "../lib/record/time.ts";
import { Incidents } from "./incident.ts";
import type { Look } from "./look.ts";
import type { Step } from "./transitions.ts";

/** How the newest rollout stands. */
export interface Standing {
  readonly state: State;
  readonly setback: Setback | undefined;
  readonly entry: HistoryEntry | undefined;
  /** When it came to stand so, if that was seen. */
  readonly changedAt: number | undefined;
}

/** A source has at most one open incident about its revision, which the rollout's events tell, and one of each other type. */
export class SourceIncidents extends Incidents {
  readonly #look: Look;
  readonly #now: number;
  readonly #foundAt: number;

  constructor(stored: readonly StoredIncident[], look: Look, foundAt: string | undefined, now: number) {
    super(stored, now);
    this.#look = look;
    this.#now = now;
    this.#foundAt = msOf(foundAt);
    for (const incident of this.open.filter(({ holdMs }) => holdMs))
      this.replace(incident, { ...incident, wellSince: timeOf(this.#wellSince(incident)) });
  }

  /** The revision keeps breaking, and has not been well for long enough to have recovered. */
  get keepsBreaking(): boolean {
    const incident = this.open.find(({ state }) => state);
    return !!incident?.holdMs && !this.isOver(incident, this.#wellSince(incident));
  }

  /** Returns the incident that the revision's state opens or ends. It goes on through commits that do not mend it. */
  ofRevision({ state, setback, entry, changedAt = this.#now }: Standing): ToldIncident | undefined {
    const { status, broken } = this.#look;
    const open = this.open.find((one) => one.state);
    const isAbsence = state === "blocked" && setback === "absence";
    if (state === "live" || (state === "suspended" && isLiveEnough(status)) || isAbsence)
      return open && this.end(open, open.wellSince ? msOf(open.wellSince) : changedAt);
    if (open || state === "progressing" || state === "suspended" || !setback || setback === "absence") return undefined;

    const [warning] = ownTroubles(status);
    const began = Math.min(broken?.firstAt ?? this.#now, warning?.since ? msOf(warning.since) : this.#now);
    // A trouble that the rollout has inherited was an incident before, or was none.
    const earliest = Math.max(msOf(entry?.wantedAt), msOf(this.all.find((one) => one.state)?.endedAt));
    const fresh = {
      ...this.#beginning(warning?.type ?? state, warning?.message ?? status.reason, Math.max(began, earliest)),
      state,
      revision: status.troubleBeganWith ?? entry?.revision,
      recurring: broken?.recurring,
    };
    const liveAt = msOf(entry?.endedAt ?? entry?.recordedAt);
    return this.begin(fresh, (one) => state === "degraded" && one.state === state && msOf(one.endedAt) > liveAt);
  }

  /** Opens and ends the incidents that are not about the revision. */
  openAndEndOthers(): Omit<Step, "status">[] {
    const steps: Omit<Step, "status">[] = [];
    for (const incident of this.open.filter(({ state }) => !state)) {
      const wellSince = this.#wellSince(incident);
      if (!this.isOver(incident, wellSince)) continue;
      // Nobody was told that a source was gone while it waited to be restored.
      const initial = (incident.type === DELETED && incident.initial) || undefined;
      steps.push({ type: "resolved", incident: this.end(incident, wellSince), initial });
    }
    for (const { type, reason, next, firstAt, recurring } of this.#look.lasting) {
      if (this.open.some((one) => type === SLOW || (!one.state && one.type === type))) continue;
      const fresh = { ...this.#beginning(type, reason, firstAt), recurring };
      const incident = this.begin(fresh, (one) => !one.state && one.type === type, next);
      steps.push({ type: "troubled", incident, initial: incident.initial });
    }
    return steps;
  }

  #beginning(type: string, reason: string, at: number): StoredIncident {
    return { type, reason, startedAt: timeOf(at), initial: at <= this.#foundAt || undefined };
  }

  /** Undefined while the trouble is there. A watcher's timer also knows of returns that were too short to be written. */
  #wellSince({ type, state, wellSince }: StoredIncident): number | undefined {
    const { status, broken, memory } = this.#look;
    if (state ? broken : type === SLOW ? !isLiveEnough(status) : hasTrouble(status, type)) return undefined;
    const endedAt = memory.timers.find(({ key }) => key === (state ? BROKEN : type))?.endedAt;
    return wellSince || endedAt ? Math.max(msOf(wellSince), endedAt ?? 0) : this.#now;
  }
}
