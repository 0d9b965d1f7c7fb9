import { constants } from "node:os";
import { messageOf, Problem } from "../../../functions/lib/errors.ts";
import { GIT_REPO } from "../../../functions/lib/fleet/kinds.ts";
import { parseRepository } from "../../../functions/lib/fleet/repository.ts";
import { type Criteria, judge, recorded } from "../../../functions/lib/judge/judge.ts";
import { isEverything, type Name, NoMatch, type Selection, select } from "../../../functions/lib/judge/selection.ts";
import { type Subject, sourceOf, type Tables } from "../../../functions/lib/judge/subject.ts";
import type { Quorum } from "../../../functions/lib/judge/verdict.ts";
import { isFailure } from "../../../functions/lib/kube/api-error.ts";
import { Unreachable } from "../../../functions/lib/kube/transport.ts";
import { allow, pause, sharedAbortController } from "../../../functions/lib/timing.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import {
  checkChoice,
  criteriaOf,
  type JudgingFlags,
  namesOne,
  readerFor,
  savedEvidence,
  selectionOf,
  withHint,
} from "../judging.ts";
import { outcomeJson } from "../output/health-json.ts";
import { outcomeMarkdown } from "../output/markdown.ts";
import { jsonText, printable, styleOf } from "../output/terminal.ts";
import { outcomeTable } from "../output/wide.ts";
import { Gate } from "./gate.ts";
import { Ancestry } from "./git/ancestry.ts";
import type { Clone } from "./git/clone.ts";
import { type Outcome, outcomeOf } from "./outcome.ts";
import { WaitProgress } from "./progress.ts";
import { isCommit } from "./revision.ts";
import { outcomeText } from "./text.ts";
import { Waiter } from "./waiter.ts";

/** How long to retry the first request. A restarting server looks like a wrong address, which should fail soon. */
const FIRST_ANSWER_MS = 15_000;
/** A source that the pipeline has only just applied may not be there yet, and a mistyped name should fail soon. */
const APPEARING_MS = 10_000;
const RETRY_MS = 500;
/** The last evaluation begins at the timeout, and may take this long. */
const LAST_LOOK_MS = 10_000;
/** How long an evaluation waits for git: briefly if another follows, and longer if it is the only one. */
const GIT_TIMEOUT_MS = { following: 1000, once: 30_000 } as const;

interface WaitFlags extends JudgingFlags {
  readonly revision?: string;
  readonly git?: string;
  readonly branch?: string;
  readonly timeout: number;
  readonly grace: number;
  readonly minClusters?: Quorum;
  readonly skipSuspended?: boolean;
  readonly afterPoll?: boolean;
}

interface Question {
  readonly selection: Selection;
  gateFor(subject: Subject): Gate;
}

export async function wait(names: readonly Name[], flags: WaitFlags): Promise<void> {
  const once = flags.filename !== undefined || flags.timeout === 0;
  if (once && flags.afterPoll)
    throw new Problem("--after-poll has to wait, so it goes with neither -f nor --timeout 0");
  // From the start of the process, as the pipeline counts it.
  const deadline = once ? undefined : performance.timeOrigin + flags.timeout;
  const reading = sharedAbortController();
  const cutOff = deadline && setTimeout(() => reading.abort(), deadline + LAST_LOOK_MS - Date.now());
  try {
    const question = await questionOf(names, flags, deadline, reading.signal);
    const outcome = flags.filename
      ? await lookAtFiles(flags.filename, question, flags)
      : await waitLive(question, flags, deadline, reading.signal);
    process.exitCode = outcome.verdict === "live" ? EXIT.ok : (outcome.unproven && EXIT.trouble) || EXIT.drift;
    process.stdout.write(render(outcome, !once && !outcome.final, namesOne(question.selection), flags));
  } catch (error) {
    throw reading.signal.aborted ? new Problem("could not tell: no answer came in time") : error;
  } finally {
    clearTimeout(cutOff);
    reading.abort();
  }
}

function render(outcome: Outcome, timedOut: boolean, one: boolean, { output }: WaitFlags): string {
  if (output === "json") return jsonText(outcomeJson(outcome, one));
  if (output === "markdown") return outcomeMarkdown(outcome, timedOut);
  return output === "wide" ? outcomeTable(outcome) : outcomeText(outcome, timedOut, styleOf(process.stdout));
}

async function questionOf(
  names: readonly Name[],
  flags: WaitFlags,
  deadline: number | undefined,
  signal: AbortSignal,
): Promise<Question> {
  const { git, branch, revision, grace: graceMs, afterPoll, skipSuspended } = flags;
  const given = selectionOf(names, flags);
  if (git === undefined && isEverything(given))
    throw new Problem("say what to wait for: a name, -l with a selector, or --git with a clone");
  if (branch !== undefined && (git === undefined || !isEverything(given)))
    throw new Problem("--branch chooses the GitRepos of a clone, so it goes with --git, and with no name or -l");
  const options = { revision, graceMs, deadline, afterPoll, skipSuspended };
  if (git === undefined) return { selection: given, gateFor: () => new Gate(options) };

  // Git runs in a session of its own, out of these signals' reach. Exiting stops it, and removes what it has fetched.
  // The listeners stay, so that a second signal cannot cut that short.
  for (const name of ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const)
    process.on(name, () => process.exit(128 + constants.signals[name]));
  const clone = await (await import("./git/clone.ts")).openClone(git, { signal });
  const selection = isEverything(given) ? { ...given, follows: followed(clone, branch) } : given;
  const patienceMs = deadline === undefined ? GIT_TIMEOUT_MS.once : GIT_TIMEOUT_MS.following;
  const commit = revision === undefined ? clone.head : await resolved(clone, revision, deadline);
  const ancestry = new Ancestry(clone, patienceMs);
  return {
    selection,
    gateFor: ({ kind }) => new Gate(kind === GIT_REPO.kind ? { ...options, revision: commit, ancestry } : options),
  };
}

/** A hash can be waited for as it is, so only a name depends on origin's answer. */
async function resolved(clone: Clone, revision: string, deadline: number | undefined): Promise<string> {
  const resolving = clone.resolve(revision).then((commit) => commit ?? revision);
  if (isCommit(revision)) return (await allow(GIT_TIMEOUT_MS.following, resolving).catch(() => {})) ?? revision;
  const commit = await allow(deadline === undefined ? GIT_TIMEOUT_MS.once : deadline - Date.now(), resolving);
  if (commit) return commit;
  throw new Problem(`could not tell: the clone's origin did not say in time which commit ${revision} is`);
}

/** Says on stderr which branch it takes, since a wrong one could pass. */
function followed({ origin, hasOrigin, branch: found }: Clone, given: string | undefined): Selection["follows"] {
  if (!hasOrigin) throw new Problem("the clone has no remote named origin; add it, or name the GitRepos");
  // The address is not quoted, as it may hold a password.
  if (!origin)
    throw new Problem(
      "the address of the clone's origin has a form that we cannot compare; set it to its https or ssh form, or name the GitRepos",
    );
  const branch = given === undefined ? found : { name: given.replace(/^refs\/heads\//, ""), from: "--branch" };
  if ("unknown" in branch)
    throw new Problem(`the clone is on no branch, and ${branch.unknown}; give --branch, or name the GitRepos`);
  process.stderr.write(`${printable(`branch ${branch.name}, from ${branch.from}`)}\n`);
  return { repository: origin, branch: branch.name };
}

/** An origin that hides its host, as a proxy does, matches the same path on any host. */
function sourcesOf(store: Tables, selection: Selection): Subject[] {
  const subjects = select(store, selection);
  if (!selection.follows) return subjects;
  const hosts = new Set(subjects.map((subject) => parseRepository(sourceOf(store, subject)?.repo ?? "")?.hostname));
  if (hosts.size === 1) return subjects;
  throw new Problem(
    `the clone's origin could be on ${[...hosts].sort().join(" or ")}; name the GitRepos, or choose them with -l`,
  );
}

function waitCriteria(flags: WaitFlags): Criteria {
  const { minClusters: quorum, skipSuspended, grace: graceMs, git, revision = "" } = flags;
  return { ...criteriaOf(flags), quorum, skipSuspended, graceMs, byTag: git === undefined && !isCommit(revision) };
}

async function lookAtFiles(
  paths: readonly string[],
  { selection, gateFor }: Question,
  flags: WaitFlags,
): Promise<Outcome> {
  const { store, now, criteria } = await savedEvidence(paths, flags);
  const answers = sourcesOf(store, selection).flatMap((subject) => {
    const judgement = judge(recorded(store, subject), store, subject, now, { ...waitCriteria(flags), ...criteria });
    return judgement ? gateFor(subject).look(judgement, now) : [];
  });
  return outcomeOf(await Promise.all(answers));
}

async function waitLive(
  { selection, gateFor }: Question,
  flags: WaitFlags,
  deadline: number | undefined,
  signal: AbortSignal,
): Promise<Outcome> {
  const watching = sharedAbortController();
  const timer = deadline && setTimeout(() => watching.abort(), deadline - Date.now());
  const progress = new WaitProgress(process.stderr, !namesOne(selection));

  const begin = async (): Promise<[Waiter, Outcome | undefined]> => {
    const reader = readerFor(await connect(flags, signal), signal);
    const [candidates, oldFleet] = await Promise.all([reader.candidates(selection), reader.oldFleet()]);
    const subjects = sourcesOf(candidates, selection);
    const criteria = { ...waitCriteria(flags), oldFleet, once: deadline === undefined };
    if (criteria.clusters) await checkChoice(reader, criteria.clusters, subjects);
    const waiter = new Waiter({
      reader,
      subjects,
      criteria,
      gateFor,
      onProgress: (outcome) => progress.outcome(outcome),
      onLost: (reason) => progress.lost(reason),
    });
    // Several sources can be most of the site, which is listed once, for the watches.
    return [waiter, criteria.once || subjects.length === 1 ? await waiter.look() : undefined];
  };

  try {
    const [waiter, first] = await patiently(begin, deadline === undefined ? 0 : flags.timeout, progress, signal);
    if (first && (first.final || deadline === undefined)) return first;
    if (first) progress.outcome(first);
    return (await waiter.follow(watching.signal)) ?? (await waiter.look());
  } catch (error) {
    const atTimeout = watching.signal.aborted && error instanceof Problem && !(error instanceof NoMatch);
    throw atTimeout ? new Problem(`could not tell: ${error.message}`) : withHint(error, selection);
  } finally {
    progress.clear();
    clearTimeout(timer);
    watching.abort();
  }
}

async function patiently<T>(
  attempt: () => Promise<T>,
  timeoutMs: number,
  progress: WaitProgress,
  signal: AbortSignal,
): Promise<T> {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const passing = error instanceof Unreachable || isFailure(error, "transient");
      const patienceMs = (passing && FIRST_ANSWER_MS) || (error instanceof NoMatch ? APPEARING_MS : 0);
      if (performance.now() + RETRY_MS > Math.min(patienceMs, timeoutMs)) throw error;
      progress.lost(messageOf(error));
      await pause(RETRY_MS, signal);
    }
  }
}
