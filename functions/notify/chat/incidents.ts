import { DELETED, type ToldIncident } from "../../../events/incident.ts";
import type { AnyTransition } from "../../../events/record.ts";
import type { NonEmpty } from "../../lib/collections.ts";
import { commonText, generalised } from "../../lib/judge/finding.ts";
import type { Notice } from "../destination.ts";
import type { Link } from "../fields.ts";
import { incidentText, lateText } from "../wording.ts";
import { byName, type ChatMessage, type Detail, factsText, messageOf, nameOf } from "./message.ts";

// What chat says of an incident that is not about a revision.

type Told = AnyTransition & { readonly incident: ToldIncident };

function isTold(transition: AnyTransition): transition is Told {
  return transition.incident !== undefined;
}

function subjectOf({ type, endedAt }: ToldIncident): string {
  if (endedAt) return type === DELETED ? "restored" : "resolved";
  return type === DELETED ? type : type === "agent-silent" ? "silent" : "troubled";
}

/** Those with the same key share a message. Clusters that fall silent together differ only in how long ago. */
export function incidentKey({ transition: { type, incident, status } }: Notice): string {
  const cause = incident?.kind ? "" : generalised(incident?.reason ?? "", status.name);
  return `${type} ${incident?.type} ${cause}`;
}

/** People want to know how things stand, so of one incident's events that wait, only the last is posted. */
export function isCurrentNews({ transition: { incident }, later }: Notice): boolean {
  const replaces = ({ incident: next }: AnyTransition): boolean =>
    next?.type === incident?.type && next?.startedAt === incident?.startedAt && !next?.remaining;
  return !!incident && (incident.remaining !== undefined || !later.some(replaces));
}

export function incidentMessage(notices: NonEmpty<Notice>, link?: Link): ChatMessage {
  const all = notices
    .map(({ transition }) => transition)
    .filter(isTold)
    .sort((a, b) => byName(nameOf(a.status), nameOf(b.status))) as NonEmpty<Told>;
  const { incident } = all[0];
  const reason = commonText(all.map((one) => one.incident.reason)) ?? incident.reason;
  const count = all.reduce((sum, one) => sum + (one.incident.count ?? 1), 0);
  const noun = incident.kind === "Cluster" ? "cluster" : (incident.kind ?? "source");
  return messageOf({
    subject: subjectOf(incident),
    cause: incident.endedAt ? `No longer so: ${reason}` : reason,
    next: incident.next,
    details: all.flatMap((one) => detailsOf(one, link)) as NonEmpty<Detail>,
    count,
    noun: count === 1 && incident.affected?.length === 0 ? `a ${noun} of` : noun,
  });
}

function detailsOf(transition: Told, link: Link | undefined): Detail[] {
  const { status, incident } = transition;
  const { kind = status.kind, affected = [], remaining } = incident;
  const { namespace } = status;
  const facts = factsText([
    lateText(transition),
    incidentText(transition),
    !!remaining && `${remaining} more in its workspace still have it`,
  ]);
  // Those that were deleted have left no name.
  if (affected.length === 0)
    return [
      {
        kind: status.kind,
        name: nameOf(status),
        page: incident.kind ? undefined : link?.(status),
        commit: undefined,
        facts,
      },
    ];
  return affected.map(({ name, displayName }, index) => ({
    kind,
    name: nameOf({ namespace, name: displayName }),
    page: link?.({ kind, namespace, name }),
    commit: undefined,
    facts: index === 0 ? facts : "",
  }));
}
