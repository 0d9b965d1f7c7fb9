import { SLOW } from "../../../events/incident.ts";
import { WORKSPACE, type WorkspaceObservation, type WorkspaceRecord } from "../../../events/record.ts";
import { digest } from "../../lib/digest.ts";
import { BUNDLE, CLUSTER } from "../../lib/fleet/kinds.ts";
import { isTrouble } from "../../lib/judge/finding.ts";
import { contextOf, type Judgement, judge, judgeCluster } from "../../lib/judge/judge.ts";
import { hasTrouble, ownTroubles } from "../../lib/judge/lasting.ts";
import { CHECK_IN_SLACK_MS, troubledFrom } from "../../lib/judge/rules/cluster.ts";
import { hasSource, subjectOf, type Tables } from "../../lib/judge/subject.ts";
import { FLEET_ROLLOUT } from "../../lib/record/fleet-rollout.ts";
import { msOf } from "../../lib/record/time.ts";

/** Short enough for a record to list thousands. Two of 5,000 may share one, which is then not told while the other's incident is open. */
const ID_CHARS = 4;

/** A cluster, or a Bundle without a source. */
export interface Member {
  readonly kind: "Cluster" | "Bundle";
  readonly id: string;
  readonly name: string;
  readonly displayName: string;
  /** Undefined while it is well. */
  readonly trouble: MemberTrouble | undefined;
}

export interface MemberTrouble {
  readonly type: string;
  readonly reason: string;
  readonly next: string | undefined;
  readonly since: number;
  /** When it has lasted, or will have. Infinite where that is not known. */
  readonly dueAt: number;
}

/** One workspace, as a look at it finds it. */
export interface Survey {
  readonly at: number;
  readonly members: readonly Member[];
  /** Clusters that are cut off together fall silent within this time of each other. */
  readonly spreadMs: number;
  /** A trouble that was due before this is no news to a new record. */
  readonly recordingSince: number;
}

export function workspaceNamed(namespace: string): Pick<WorkspaceRecord, "kind" | "namespace" | "name"> {
  return { kind: WORKSPACE, namespace, name: namespace };
}

export function idsIn(joined: string): Set<string> {
  return new Set(joined.match(new RegExp(`.{${ID_CHARS}}`, "g")));
}

function idOf(name: string): string {
  return digest(name).slice(0, ID_CHARS);
}

/** `lasted` has the Bundles whose trouble a watcher has timed. */
export function bundleMember({ status, setback, broken, lasting }: Judgement, lasted?: ReadonlySet<string>): Member {
  const { name } = status;
  const member = { kind: "Bundle", id: idOf(name), name, displayName: name } as const;
  const [warning] = ownTroubles(status);
  const [other] = setback && setback !== "absence" ? [] : lasting;
  if (!warning && (setback === "absence" || !hasTrouble(status, SLOW))) return { ...member, trouble: undefined };
  const since = other?.firstAt ?? (warning?.since ? msOf(warning.since) : (broken?.firstAt ?? Date.now()));
  const hasLasted = other || (setback && setback !== "absence") || lasted?.has(member.id);
  const { type, reason, next } = other ?? {
    type: warning?.type ?? SLOW,
    reason: warning?.message ?? status.reason,
    next: warning?.next,
  };
  return {
    ...member,
    trouble: { type, reason, next, since, dueAt: hasLasted ? Math.min(since, Date.now()) : Infinity },
  };
}

/** For a reader that has not been watching. */
export function bundleMembers(store: Tables, namespace: string, observed: WorkspaceObservation | undefined): Member[] {
  const lasted = idsIn(observed?.lasted ?? "");
  return store
    .table(BUNDLE)
    .inNamespace(namespace)
    .flatMap((bundle) => {
      const judgement =
        !hasSource(store, bundle) && judge(undefined, store, subjectOf(BUNDLE.kind, bundle), Date.now());
      return judgement ? bundleMember(judgement, lasted) : [];
    });
}

export function surveyOf(store: Tables, namespace: string, bundles: readonly Member[], sawBegin: boolean): Survey {
  const now = Date.now();
  const context = contextOf(store, now, {});
  const { checkInMs } = context.settings;
  const slackMs = Math.min(checkInMs / 2, CHECK_IN_SLACK_MS);
  const clusters = store
    .table(CLUSTER)
    .inNamespace(namespace)
    .map((cluster): Member => {
      const { name, displayName, warnings } = judgeCluster(cluster, context);
      const member = { kind: "Cluster", id: idOf(name), name, displayName } as const;
      const [warning, silentAt] = [warnings.find(isTrouble), troubledFrom(cluster, context) + 1];
      const since = warning?.since ? msOf(warning.since) : (cluster.lastSeen ?? now);
      if (warning) {
        const { type, detail: reason, next } = warning;
        return {
          ...member,
          trouble: { type, reason, next, since, dueAt: Math.min(type === "agent-silent" ? silentAt : since, now) },
        };
      }
      // One that has missed a check-in is not known to be well, and neither is one whose agent has just been redeployed.
      const isLate =
        cluster.lastSeen === undefined ? Number.isFinite(silentAt) : silentAt < now + 2 * checkInMs - slackMs;
      return {
        ...member,
        trouble: isLate ? { type: "agent-silent", reason: "", next: undefined, since, dueAt: silentAt } : undefined,
      };
    });
  const firstEntries = store
    .table(FLEET_ROLLOUT)
    .inNamespace(namespace)
    .flatMap(({ past }) => past.history.at(-1) ?? []);
  return {
    at: now,
    members: [...clusters, ...bundles],
    spreadMs: checkInMs + slackMs,
    recordingSince: sawBegin
      ? -Infinity
      : firstEntries.reduce((at, one) => Math.min(at, msOf(one.recordedAt)), Infinity),
  };
}
