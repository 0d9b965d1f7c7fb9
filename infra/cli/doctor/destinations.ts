import { formatRepository, parseRepository, type Repository } from "../../../functions/lib/fleet/repository.ts";
import type { Source } from "../../../functions/lib/fleet/source.ts";
import { someOf } from "../../../functions/lib/judge/causes.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { attempt } from "../../../functions/notify/attempt.ts";
import { type Destination, type Repositories, Undelivered } from "../../../functions/notify/destination.ts";
import { counted } from "../output/terminal.ts";
import { type Check, failed, ok, skipped } from "./check.ts";

const MAX_NAMED = 10;
/** Each try counts against the forge's rate limit. */
const MAX_TRIED = 20;

/** What the destinations are held against. */
export interface Site {
  readonly sources: readonly Source[];
  /** Those that have a source or a cluster. */
  readonly workspaces: ReadonlySet<string | undefined>;
  /** The only workspace that was read, if not all were. */
  readonly namespace: string | undefined;
}

function repositoryOf({ kind, repo }: Source): Repository | undefined {
  return kind === "GitRepo" ? parseRepository(repo) : undefined;
}

function nameOf(repository: Repository): string {
  return repository.secretPath ? repository.host : formatRepository(repository);
}

/** Says which sources a destination matches, and finds each of its filters that matches none. It sends no message. */
export async function checkDestination(
  destination: Destination,
  site: Site,
  signal: AbortSignal,
): Promise<(Check & { sources?: string[] })[]> {
  const { workspaces = [], repositories } = destination;
  const name = `destination ${destination.name}`;
  const selected = site.sources.filter(({ namespace = "", labels }) => destination.selects(namespace, labels));
  const covers = (source: Source, patterns: Repositories["patterns"]): boolean => {
    const repository = repositoryOf(source);
    return !!repository && patterns.some((pattern) => pattern.covers(repository));
  };
  const matched = selected.filter((source) => !repositories || covers(source, repositories.patterns));

  // From one workspace, a filter that matches nothing may be meant for another.
  if (site.namespace && matched.length === 0) return [skipped(name, `it matches no source in ${site.namespace}`)];
  const known = someOf([...site.workspaces].flatMap((one) => one ?? []).sort(), MAX_NAMED) || "none";
  const used = [...new Set(selected.flatMap((source) => repositoryOf(source) ?? []).map(nameOf))].sort();
  const mistakes = [
    ...workspaces
      .filter((workspace) => !site.workspaces.has(workspace))
      .map((workspace) =>
        failed(
          name,
          `its workspace ${workspace} has no source or cluster`,
          `Correct its workspaces; there are ${known}.`,
        ),
      ),
    ...(selected.length > 0 ? (repositories?.patterns ?? []) : [])
      .filter((pattern) => !selected.some((source) => covers(source, [pattern])))
      .map(({ text }) =>
        failed(
          name,
          `none of the GitRepos that it selects is in ${text}`,
          `Correct its repositories; those GitRepos use ${someOf(used, MAX_NAMED) || "none"}.`,
        ),
      ),
  ].filter(() => !site.namespace);
  const ofClusters = workspaces.filter(
    (one) => !repositories && site.workspaces.has(one) && destination.selects(one, undefined),
  );
  if (matched.length === 0 && ofClusters.length > 0)
    return [ok(name, `it hears of the clusters in ${someOf(ofClusters)}`), ...mistakes];
  if (matched.length === 0)
    return mistakes.length > 0
      ? mistakes
      : [
          failed(
            name,
            "it matches no source",
            "Compare its workspaces and selector with the sources: kubectl get gitrepos -A --show-labels",
          ),
        ];

  const sources = matched.map((source) => `${source.kind} ${refKey(source)}`).sort();
  const matches = {
    ...ok(name, `it matches ${counted(sources.length, "source")}: ${someOf(sources, MAX_NAMED)}`),
    sources,
  };
  return [matches, ...mistakes, ...(repositories ? await checkToken(name, repositories, matched, signal) : [])];
}

async function checkToken(
  name: string,
  repositories: Repositories,
  sources: readonly Source[],
  signal: AbortSignal,
): Promise<Check[]> {
  const all = new Map(sources.flatMap((source) => repositoryOf(source) ?? []).map((one) => [nameOf(one), one]));
  const [tried, faults]: [[string, Repository][], Check[]] = [[...all].slice(0, MAX_TRIED), []];
  for (const [text, repository] of tried) {
    const answer = await attempt(signal, (deadline) => repositories.checkWrite(repository, deadline));
    if (!(answer instanceof Undelivered)) continue;
    faults.push(
      failed(
        name,
        `it cannot write statuses in ${text}: ${answer.message}`,
        "Give it a token that may, or leave that repository out.",
      ),
    );
    // The others would fail alike.
    if (answer.obstacle !== "forbidden") break;
  }
  const which =
    tried.length < all.size ? `the first ${tried.length} of its ${all.size} repositories` : someOf([...all.keys()]);
  return faults.length > 0 ? faults : [ok(name, `it may write statuses in ${which}`)];
}
