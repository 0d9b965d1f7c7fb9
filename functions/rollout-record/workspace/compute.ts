import { isDeepStrictEqual } from "node:util";
import { isOpen, published, type StoredIncident } from "../../../events/incident.ts";
import {
  lastSequence,
  RECORD_VERSION,
  type WorkspaceRecord,
  type WorkspaceTransition,
} from "../../../events/record.ts";
import { groupBy, type NonEmpty } from "../../lib/collections.ts";
import { digest } from "../../lib/digest.ts";
import { byBytes } from "../../lib/json.ts";
import { commonText } from "../../lib/judge/finding.ts";
import { sizeOf } from "../../lib/record/abridge.ts";
import type { FleetRollout } from "../../lib/record/fleet-rollout.ts";
import { msOf, timeOf } from "../../lib/record/time.ts";
import type { Plan } from "../compute.ts";
import { Incidents } from "../incident.ts";
import { WRITE_MS } from "../pace.ts";
import { numbered } from "../transitions.ts";
import { idsIn, type Member, type MemberTrouble, type Survey, workspaceNamed } from "./survey.ts";

const MAX_NAMED = 10;
/** With that much in open incidents, the next one lists no members. That is about 3,000 clusters, or 20 to 65 incidents. */
const MAX_OPEN_BYTES = 14 * 1024;
/** A cluster's check-in that ends its lateness changes no status, so nothing else would prompt a look. */
const OPEN_RECHECK_MS = 60_000;

type Step = Pick<WorkspaceTransition, "type" | "incident" | "initial">;
type Troubled = Member & { readonly trouble: MemberTrouble };

function isTroubled(member: Member): member is Troubled {
  return member.trouble !== undefined;
}

function typeOf({ kind }: Pick<StoredIncident, "kind">, what: "troubled" | "resolved"): Step["type"] {
  return `${kind === "Bundle" ? "bundle" : "cluster"}-${what}`;
}

function naming(members: readonly Member[]): Pick<StoredIncident, "affected" | "count"> {
  const affected = members.slice(0, MAX_NAMED).map(({ name, displayName }) => ({ name, displayName }));
  return { affected, count: members.length };
}

function joined(members: readonly Member[]): string {
  return members.map(({ id }) => id).join("");
}

/**
 * The record that should follow a workspace's stored one. Each cluster or Bundle is in one open incident at most,
 * which it shares with those whose trouble came with its own. Pure.
 */
export function computeWorkspace(
  record: FleetRollout | undefined,
  namespace: string,
  survey: Survey,
): Plan<WorkspaceRecord> {
  // A cluster that was only late in the survey has not been seen to be silent since.
  const [stored, now] = [record?.workspace, survey.at];
  const incidents = new Incidents(record?.past.incidents ?? [], now);
  const free = new Set(survey.members.toSorted((a, b) => byBytes(a.displayName, b.displayName)));
  const steps: Step[] = [];
  // An incident with no list of members comes last, and takes every troubled member that no other lists.
  for (const incident of incidents.open.sort((a, b) => Number(!a.members) - Number(!b.members))) {
    const ids = incident.members === undefined ? undefined : idsIn(incident.members);
    const own = [...free].filter(({ kind, id, trouble }) => kind === incident.kind && (ids?.has(id) ?? trouble));
    for (const member of own) free.delete(member);
    steps.push(...follow(incidents, incident, own, survey));
  }
  for (const alike of groupBy([...free].filter(isTroubled), ({ kind, trouble }) => `${kind} ${trouble.type}`).values())
    steps.push(...begin(incidents, alike, survey, stored ? -Infinity : survey.recordingSince));

  const status = workspaceNamed(namespace);
  const added = numbered(
    steps.map((step) => ({ ...step, status })),
    lastSequence(stored),
    now,
  );
  const [newest] = incidents.open;
  const next: WorkspaceRecord = {
    ...status,
    version: RECORD_VERSION,
    reason: newest ? `${newest.count} of its ${newest.kind}s: ${newest.reason}` : "",
    updatedAt: timeOf(now),
    incidents: [...incidents.all],
    transitions: [...(stored?.transitions ?? []), ...added],
  };
  const detailsIn = (all: readonly StoredIncident[] = []): string =>
    all
      .filter(isOpen)
      .map((one) => `${one.stillTroubled}`)
      .join();
  const hasDetails = detailsIn(stored?.incidents) !== detailsIn(next.incidents);
  const detailsAt = !hasDetails
    ? Infinity
    : msOf(stored?.updatedAt) > now + WRITE_MS
      ? now
      : msOf(stored?.updatedAt) + WRITE_MS;
  return {
    next,
    afresh: !stored,
    writeAt: steps.length > 0 || (record && !stored) ? now : detailsAt,
    recheckAt: Math.min(incidents.dueAt, newest ? now + OPEN_RECHECK_MS : Infinity),
  };
}

/** Ends an incident for its members that are well: at once if all are, and else when no more have come back for a while. */
function follow(
  incidents: Incidents,
  incident: StoredIncident,
  own: readonly Member[],
  { spreadMs, at: now }: Survey,
): Step[] {
  const troubled = own.filter(isTroubled);
  const well = (incident.count ?? 0) - troubled.length;
  // Without a list, only their number shows that more have come.
  if (
    well < 0 &&
    incident.members === undefined &&
    troubled.every(({ trouble }) => incidents.hasReached(trouble.dueAt))
  ) {
    const grown = { ...incident, ...naming(troubled), wellSince: undefined, stillTroubled: undefined };
    incidents.replace(incident, grown);
    return [{ type: typeOf(incident, "troubled"), incident: published(grown) }];
  }
  const stillTroubled = well > 0 ? digest(joined(troubled)) : undefined;
  const wellSince = stillTroubled && stillTroubled === incident.stillTroubled ? msOf(incident.wellSince) : now;
  const holdMs = Math.max(incident.holdMs ?? 0, troubled.length > 0 ? spreadMs : 0);
  if (!stillTroubled || !incidents.hasReached(wellSince + holdMs)) {
    incidents.replace(incident, { ...incident, stillTroubled, wellSince: stillTroubled && timeOf(wellSince) });
    return [];
  }
  const type = typeOf(incident, "resolved");
  if (troubled.length === 0) return [{ type, incident: incidents.end(incident, wellSince) }];

  const ended = { ...incident, ...naming(own.filter((one) => !one.trouble)), count: well };
  const rest = { ...incident, ...naming(troubled), wellSince: undefined, stillTroubled: undefined };
  const others = incidents.open.filter((one) => one !== incident);
  const members = incident.members === undefined ? listed(others, troubled) : joined(troubled);
  incidents.replace(incident, { ...rest, members }, ended);
  return [{ type, incident: { ...incidents.end(ended, wellSince), remaining: troubled.length } }];
}

/** Opens one incident for all that are due, once those that went quiet together with the first are due too. */
function begin(incidents: Incidents, alike: NonEmpty<Troubled>, { spreadMs }: Survey, recordingSince: number): Step[] {
  const times = alike.map(({ trouble }) => trouble.dueAt).sort((a, b) => a - b);
  const [first = Infinity] = times;
  if (!incidents.hasReached(times.findLast((at) => at <= first + spreadMs) ?? first)) return [];
  const due = alike.filter(({ trouble }) => incidents.hasReached(trouble.dueAt)) as NonEmpty<Troubled>;
  const [{ kind, trouble }] = due;
  // Only one open incident of a kind may lack a list of members. It takes these at the next look.
  if (incidents.open.some((one) => one.kind === kind && one.members === undefined)) return [];

  const fresh: StoredIncident = {
    ...{ kind, type: trouble.type, ...naming(due), members: listed(incidents.open, due) },
    reason: sharedReason(due),
    startedAt: timeOf(due.reduce((at, one) => Math.min(at, one.trouble.since), Infinity)),
    initial: due.every((one) => one.trouble.dueAt < recordingSince) || undefined,
  };
  const isSame = (earlier: StoredIncident): boolean =>
    earlier.kind === kind && earlier.count === fresh.count && isDeepStrictEqual(earlier.affected, fresh.affected);
  const incident = incidents.begin(fresh, isSame, trouble.next);
  return [{ type: typeOf(fresh, "troubled"), incident, initial: incident.initial }];
}

/** A silence has its length in its message, which the first one's shows well enough. */
function sharedReason(due: NonEmpty<Troubled>): string {
  const [{ trouble }] = due;
  return (trouble.type !== "agent-silent" && commonText(due.map((one) => one.trouble.reason))) || trouble.reason;
}

function listed(others: readonly StoredIncident[], members: readonly Member[]): string | undefined {
  const ids = joined(members);
  return sizeOf(others) + ids.length <= MAX_OPEN_BYTES ? ids : undefined;
}
