import { hash } from "node:crypto";
import * as z from "zod";
import type { Transition, TransitionType } from "../../events/record.ts";
import { formatRepository, parseRepository, type Repository } from "../lib/fleet/repository.ts";
import { originText } from "../lib/judge/past.ts";
import { aboutRollout, type Commit, type Provider, type RolloutNotice, Undelivered } from "./destination.ts";
import { address, common, link, oneOrMore, trimmed } from "./fields.ts";
import { type Answer, type Meanings, statusText } from "./http.ts";
import { commitOf, countsText, laterNotices, lateText, TEST_STATUS } from "./wording.ts";

const MAX_CONTEXT_CHARS = 255;
const MAX_DESCRIPTION_CHARS = 140;
/** GitLab refuses a status with a longer one. */
const MAX_URL_CHARS = 255;
/** Stands in for `*` while a pattern is read as an address. */
const STAR = "0star0";
const NO_COMMIT = hash("sha1", "no such commit");

/** What breaks after a commit went live is seldom that commit's fault. */
const EVENTS: readonly TransitionType[] = ["started", "live", "failed", "blocked", "suspended", "superseded"];

export type State = "pending" | "success" | "failure" | "superseded";

/** It can be public, so it holds our own words and counts, and nothing that a cluster said or is called. */
export interface CommitStatus {
  /** Such as `acme/shop`. */
  readonly project: string;
  readonly sha: string;
  readonly branch: string | undefined;
  readonly context: string;
  readonly state: State;
  readonly description: string;
  readonly url: string | undefined;
}

/** What differs between the forges. */
export interface Forge extends Pick<Provider, "pace" | "throttledMs"> {
  /** Whether a project's path can have more than an owner and a name. */
  readonly hasSubgroups?: boolean;
  post(status: CommitStatus, signal: AbortSignal): Promise<Answer>;
  /** A request that needs the credential, and changes nothing. */
  check(signal: AbortSignal): Promise<Answer>;
}

interface Pattern {
  readonly server: Repository;
  /** Such as `https://github.com`. Undefined for an ssh address. */
  readonly origin: string | undefined;
  readonly path: RegExp;
}

const pattern = trimmed.transform((text, context): Pattern => {
  const server = parseRepository(text.replace(/\*+/g, STAR));
  if (!server?.hostname || server.hostname.includes(STAR) || !new RegExp(`/|${STAR}`).test(server.path)) {
    context.addIssue("give a repository's address, with * for any part of its path, such as https://github.com/acme/*");
    return z.NEVER;
  }
  const literals = server.path.split(STAR).map((part) => part.replace(/[.+()]/g, "\\$&"));
  const origin = server.transport === "http" ? `${text.split(":")[0]}://${server.host}` : undefined;
  return { server, origin, path: new RegExp(`^${literals.join(".*")}$`) };
});

export const forgeKeys = {
  ...common,
  repositories: oneOrMore(pattern),
  api: address.optional(),
  link: link.optional(),
  context: trimmed.regex(/^\w[ -~]{0,62}$/, "give up to 63 plain characters").default("fleet-status"),
};

type ForgeKeys = z.output<z.ZodObject<typeof forgeKeys>>;

/** Git itself goes on working after a repository is renamed, so Fleet notices nothing. */
const MOVED = [
  "forbidden",
  "the repository may have moved; give the GitRepo its present address, or check `api`",
] as const;

export const FORGE_MEANINGS: Meanings = {
  ...Object.fromEntries([301, 302, 307, 308, 405].map((status) => [status, MOVED])),
  403: ["forbidden", "the token may not write this repository's commit statuses"],
  404: ["forbidden", "check `api`, and that the token can see this repository"],
  422: ["refused", "the repository lacks the commit, or the commit has too many statuses"],
};

/** The one server that a token is ever sent to. The operator names it: by `api`, or else by the listed repositories. */
export function apiOf(keys: ForgeKeys, context: z.RefinementCtx, usual: (origin: string) => string): string {
  const refuse = (path: string, message: string): string => {
    context.addIssue({ code: "custom", path: [path], message });
    return "";
  };
  const [first, ...others] = keys.repositories;
  const origins = new Set(keys.repositories.flatMap(({ origin }) => origin ?? []));
  if (keys.api) {
    const { origin, pathname } = new URL(keys.api);
    return pathname === "/" ? usual(origin) : `${origin}${pathname.replace(/\/+$/, "")}`;
  }
  if (origins.size > 1 || others.some(({ server }) => server.hostname !== first?.server.hostname)) {
    return refuse("repositories", "they are on several servers; give each server a destination of its own");
  }
  const { data, error } = address.safeParse([...origins][0] ?? `https://${first?.server.hostname}`);
  return data ? usual(new URL(data).origin) : refuse("repositories", `${error?.issues[0]?.message}, or give \`api\``);
}

/** One status for each source on each of its commits. */
export function commitStatuses(keys: ForgeKeys, api: string, forge: Forge): Provider {
  /** A server under a path, such as `/git`, has that in its HTTP addresses and not in its projects' names. */
  const root =
    URL.parse(api)
      ?.pathname.match(/^\/(.+\/)api\/v\d+$/)?.[1]
      ?.toLowerCase() ?? "";

  const projectOf = (repository: Repository, patterns = keys.repositories): string | undefined => {
    const overHttp = repository.transport === "http";
    if (overHttp && !repository.path.startsWith(root)) return undefined;
    const project = overHttp ? repository.path.slice(root.length) : repository.path;
    const isListed = patterns.some(
      ({ server, path }) =>
        server.hostname === repository.hostname &&
        (server.transport !== repository.transport || server.port === repository.port) &&
        path.test(server.transport === "http" ? root + project : project),
    );
    const depth = project.split("/").length;
    return isListed && (depth === 2 || (depth > 2 && forge.hasSubgroups)) ? project : undefined;
  };

  const placeOf = (commit: Commit | undefined): Pick<CommitStatus, "project" | "sha"> | undefined => {
    const project = commit && projectOf(commit.repository);
    return commit && project ? { project, sha: commit.sha } : undefined;
  };

  const urlOf = (status: Transition["status"]): string | undefined => {
    const url = keys.link?.(status);
    return url && url.length <= MAX_URL_CHARS ? url : undefined;
  };

  const postTest = (
    place: Pick<CommitStatus, "project" | "sha">,
    state: State,
    signal: AbortSignal,
  ): Promise<Answer> => {
    const status = { branch: undefined, context: `${keys.context}/test`, description: "a test message" };
    return forge.post({ ...place, ...status, url: urlOf(TEST_STATUS), state }, signal);
  };

  return {
    events: EVENTS,
    pace: forge.pace,
    throttledMs: forge.throttledMs,
    wants(any) {
      const notice = aboutRollout(any);
      return !!notice && placeOf(commitOf(notice)) !== undefined && changesStatus(notice) && !isReplaced(notice);
    },
    async send([any], signal) {
      const notice = aboutRollout(any);
      const place = notice && placeOf(commitOf(notice));
      if (!place) throw new Undelivered("refused", "the repository is not listed");
      const { transition, source } = notice;
      const branch = (!source?.pin && source?.branch) || undefined;
      const context = contextOf(keys.context, transition);
      const description = [descriptionOf(transition), lateText(transition)]
        .filter(Boolean)
        .join("; ")
        .slice(0, MAX_DESCRIPTION_CHARS);
      const url = urlOf(transition.status);
      await forge.post({ ...place, branch, context, description, url, state: stateOf(transition) }, signal);
    },
    async test(signal, commit) {
      const place = placeOf(commit);
      if (!place) return `${statusText(await forge.check(signal))}; the credential works, and no status was posted`;
      return statusText(await postTest(place, "success", signal));
    },
    repositories: {
      patterns: keys.repositories.map((one) => ({
        text: formatRepository(one.server).replaceAll(STAR, "*"),
        covers: (repository) => projectOf(repository, [one]) !== undefined,
      })),
      // A server checks the credential before it looks for the commit, so only one that may write is told that there is none.
      async checkWrite(repository, signal) {
        await postTest({ project: projectOf(repository) ?? "", sha: NO_COMMIT }, "pending", signal).catch(
          (error: unknown) => {
            if (!(error instanceof Undelivered && error.obstacle === "refused")) throw error;
          },
        );
      },
    },
  };
}

/** Red is only for a failure of the commit's rollout, and not for a silent cluster or an earlier edit by hand. */
function stateOf({ type, status, setback = "rollout" }: Transition): State {
  if (setback !== "rollout" && type !== "degraded") return "pending";
  if (type === "suspended") return status.liveElsewhere ? "success" : "pending";
  if (type === "live" || type === "recovered") return "success";
  return type === "started" ? "pending" : type === "superseded" ? type : "failure";
}

/** A commit shows one status, so after an outage only its last is posted. */
function isReplaced(notice: RolloutNotice): boolean {
  const { revision } = notice.transition.status;
  return laterNotices(notice).some(
    (one) => one.transition.status.revision === revision && EVENTS.includes(one.transition.type) && changesStatus(one),
  );
}

function changesStatus({ transition, earlier }: RolloutNotice): boolean {
  if (transition.type !== "superseded") return true;
  // A commit that has its outcome keeps it. One that is pending would stay so for good.
  const last = earlier.at(-1);
  return (
    last?.status.revision !== transition.status.revision || last.type === "degraded" || stateOf(last) === "pending"
  );
}

function contextOf(prefix: string, { status }: Transition): string {
  const whole = `${prefix}/${status.namespace}/${status.name}`;
  if (whole.length <= MAX_CONTEXT_CHARS) return whole;
  return `${whole.slice(0, MAX_CONTEXT_CHARS - 9)}-${hash("sha256", whole).slice(0, 8)}`;
}

function descriptionOf({ type, status, rollback, setback }: Transition): string {
  if (type === "started") return rollback ? "rolling back to this commit" : "rolling out";
  if (type === "superseded") return "superseded before it went live";
  const counts = countsText(status);
  if (type === "live" || type === "recovered") return `${rollback ? "rolled back; " : ""}${counts || "live"}`;
  if (type === "suspended") return status.suspendedClusters > 0 && counts ? counts : "suspended";
  if (setback === "absence") return `${counts}${counts && "; "}waiting for clusters that are away`;
  const cause = status.warnings[0] ? ` (${status.warnings[0].type})` : "";
  const origin = originText(status);
  return [`${type}${cause}`, origin && `began with ${origin}`, counts].filter(Boolean).join("; ");
}
