import { setMaxListeners } from "node:events";
import { resolve as resolvePath } from "node:path";
import { Problem } from "../../../../functions/lib/errors.ts";
import { parseRepository, pathBehindProxy, type Repository } from "../../../../functions/lib/fleet/repository.ts";
import { type Branch, findBranch } from "./branch.ts";
import { causeOf, type Git, gitIn, outputOf } from "./git.ts";
import { ancestry, FULL_HASH, findCommit } from "./history.ts";
import { Mirror } from "./mirror.ts";

/** A git clone, which is only ever read. Answers are remembered; a call that failed is tried afresh the next time. */
export interface Clone {
  readonly head: string;
  readonly branch: Branch;
  readonly hasOrigin: boolean;
  /** Undefined also where origin's address has a form that we do not know. */
  readonly origin: Repository | undefined;
  /** The full commit that an abbreviation, tag or other name stands for, in the clone or else at its origin. */
  resolve(revision: string): Promise<string | undefined>;
  /** Both are hashes, and a commit descends from itself. Throws a Problem where neither answer can be shown. */
  descendsFrom(commit: string, ancestor: string): Promise<boolean>;
}

export interface CloneOptions {
  /** Stops git, rejects the calls in flight with its reason, and removes what was fetched. So does the process's exit. */
  readonly signal: AbortSignal;
}

const HASH = /^[\da-f]{7,64}$/i;
const REVISION = /^(?!-)[^\s\p{C}]{1,1024}$/u;

export async function openClone(dir: string, options: CloneOptions): Promise<Clone> {
  const signal = orAtExit(options.signal);
  const top = await topFolder(dir, signal);
  const git = gitIn(top, signal);
  const head = await findCommit(git, "HEAD");
  if (!head) throw new Problem(`${dir} has no commit`);
  const address = await originAddress(git);
  const origin = address ? originOf(address, top) : undefined;

  const mirror = remembered(async (): Promise<Mirror> => {
    if (address === undefined) throw new Problem(`${dir} has no remote named origin to fetch from`);
    return Mirror.beside(top, signal);
  });

  const resolve = remembered(async (revision: string): Promise<string | undefined> => {
    if (!REVISION.test(revision)) return undefined;
    const found = await findCommit(git, revision);
    if (found || address === undefined) return found;
    const remote = await mirror();
    await (FULL_HASH.test(revision) ? remote.fetchCommit(revision) : remote.fetchRefs());
    return findCommit(remote.git, revision.replace(/^HEAD(?=[~^])/, head).replace(/^origin\//, ""));
  });

  /** Hashes come from a cluster's objects, where a name such as HEAD must not stand for our own commit. */
  async function fullHash(text: string): Promise<string> {
    if (!HASH.test(text)) throw new Problem("the revision is not a commit's hash");
    const hash = text.toLowerCase();
    const full = FULL_HASH.test(hash) ? hash : await resolve(hash);
    if (!full?.startsWith(hash)) throw new Problem(`${hash} names no one commit of the clone or its origin`);
    return full;
  }

  const descendsFrom = remembered(async (later: string, earlier: string): Promise<boolean> => {
    const commit = await fullHash(later);
    const ancestor = await fullHash(earlier);
    const known = commit === ancestor || (await ancestry(git, commit, ancestor));
    if (known !== undefined) return known;

    const remote = await mirror();
    await remote.fetchCommit(commit);
    const fetched = await ancestry(remote.git, commit, ancestor);
    if (fetched !== undefined) return fetched;
    throw new Problem(
      (await findCommit(remote.git, commit))
        ? "the clone's origin is shallow too, so it cannot show the history"
        : `the clone's origin does not have commit ${commit.slice(0, 12)}`,
    );
  });

  return {
    head,
    branch: await findBranch(git, head, origin),
    hasOrigin: address !== undefined,
    origin,
    resolve: (revision) => resolve(revision),
    descendsFrom: (commit, ancestor) => descendsFrom(commit, ancestor),
  };
}

function orAtExit(given: AbortSignal): AbortSignal {
  const exiting = new AbortController();
  const signal = AbortSignal.any([given, exiting.signal]);
  const abort = (): void => exiting.abort();
  process.once("exit", abort);
  signal.addEventListener("abort", () => process.off("exit", abort));
  // Every git that runs listens to it.
  setMaxListeners(0, signal);
  return signal;
}

async function topFolder(dir: string, signal: AbortSignal): Promise<string> {
  const result = await gitIn(dir, signal)(["rev-parse", "--show-cdup"]);
  if (result.status !== 0) throw new Problem(`cannot read the clone ${dir}: ${causeOf(result)}`);
  return resolvePath(dir, result.stdout);
}

/**
 * `insteadOf` may spell out a short form such as `gh:acme/shop`, or lead a real address to a cache that Fleet does not
 * use.
 */
async function originAddress(git: Git): Promise<string | undefined> {
  const [written] = (await outputOf(git(["config", "--get-all", "remote.origin.url"])))?.split("\n") ?? [];
  if (!written || parseRepository(written)?.hostname.includes(".")) return written;
  return outputOf(git(["remote", "get-url", "origin"]));
}

/** The repository at a clone's origin, completed from the CI job's variables. */
function originOf(address: string, top: string): Repository | undefined {
  const { CODEBUILD_SOURCE_REPO_URL = "", CI_SERVER_URL } = process.env;
  const origin = parseRepository(address.includes(":") ? address : resolvePath(top, address));
  if (!origin) return undefined;
  const source = parseRepository(CODEBUILD_SOURCE_REPO_URL);
  if (source && source.path === pathBehindProxy(origin)) return source;
  // The server's URL does not parse as a repository, so a placeholder path is added.
  const server = CI_SERVER_URL ? parseRepository(`${CI_SERVER_URL}/-`) : undefined;
  return server?.hostname === origin.hostname ? { ...origin, root: server.path.slice(0, -1) } : origin;
}

/** Calls with the same arguments share one answer, unless it fails. */
function remembered<A extends string[], T>(ask: (...args: A) => Promise<T>): (...args: A) => Promise<T> {
  const answers = new Map<string, Promise<T>>();
  return (...args) => {
    const key = JSON.stringify(args);
    const known = answers.get(key);
    if (known) return known;
    const answer = ask(...args);
    answers.set(key, answer);
    answer.catch(() => answers.delete(key));
    return answer;
  };
}
