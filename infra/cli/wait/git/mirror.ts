import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Problem } from "../../../../functions/lib/errors.ts";
import { sharedAbortController } from "../../../../functions/lib/timing.ts";
import { causeOf, type Git, type GitResult, gitIn } from "./git.ts";
import { findCommit, isShallow } from "./history.ts";

/** The settings that say where origin is, and how to log in to it. */
const ACCESS =
  /^(?:(?:http|credential|url|protocol|ssh)\.|core\.(?:sshcommand|gitproxy|askpass)$|remote\.origin\.(?:url|proxy|proxyauthmethod|uploadpack|vcs)$)/;

const OWN_SETTINGS: readonly Setting[] = [
  { key: "core.hooksPath", value: "/dev/null" },
  // A pack arrives whole or not at all, so a broken fetch leaves no commit without its parents.
  { key: "fetch.unpackLimit", value: "1" },
];

/** A fetch that reports no progress for this long is started again, and then given twice as long. */
const SILENCE_MS = 10_000;
const FETCH = ["fetch", "--progress", "--filter=tree:0", "--no-tags", "--no-auto-gc"];
/** Git's "all of it". Without a depth, git 2.39 starts fetches without end when origin itself is shallow. */
const WHOLE_DEPTH = "--depth=2147483647";
const ALL_REFS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

interface Setting {
  readonly key: string;
  readonly value: string;
}

/**
 * A temporary repository that takes what a clone lacks of its origin, so that nothing is ever written to the clone.
 * It asks for commits without their files.
 */
export class Mirror {
  readonly git: Git;
  readonly #command: readonly string[];
  #queue: Promise<unknown> = Promise.resolve();

  private constructor(git: Git, command: readonly string[]) {
    this.git = git;
    this.#command = command;
  }

  /** `top` is the clone's top folder, from which git reads the relative paths in its settings. */
  static async beside(top: string, signal: AbortSignal): Promise<Mirror> {
    const clone = gitIn(top, signal);
    signal.throwIfAborted();
    const folder = mkdtempSync(join(tmpdir(), "fleet-status-git-"));
    const writers = sharedAbortController();
    signal.addEventListener("abort", () => {
      // Stop git first, or it could create the folder again.
      writers.abort(signal.reason);
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    });

    const where = { GIT_DIR: folder, GIT_CONFIG_COUNT: undefined, GIT_CONFIG_PARAMETERS: undefined };
    const bare = gitIn(top, writers.signal, where);
    const format = await required(clone(["rev-parse", "--show-object-format"]));
    await required(bare(["init", "--quiet", "--bare", "--template=", `--object-format=${format}`]));
    // A shallow clone cannot be an alternate, as git would take its history to be complete.
    const shallow = await isShallow(clone);
    if (!shallow) {
      const objects = await required(clone(["rev-parse", "--path-format=absolute", "--git-path", "objects"]));
      writeFileSync(join(folder, "objects/info/alternates"), `${objects}\n`);
    }
    const settings = [...(await accessSettings(clone, bare)), ...OWN_SETTINGS];
    const git = gitIn(top, writers.signal, { ...where, ...asEnvironment(settings), GIT_NO_LAZY_FETCH: "1" });
    return new Mirror(git, shallow ? [...FETCH, WHOLE_DEPTH] : FETCH);
  }

  /** Fetches a commit with its history, if origin has it. */
  fetchCommit(hash: string): Promise<void> {
    return this.#inTurn(async () => {
      if (await findCommit(this.git, hash)) return;
      const { status } = await this.#fetch(["origin", `${hash}:refs/fetched/${hash}`]);
      // Some servers hand out only what a ref names.
      if (status !== 0) await this.#fetchRefs();
    });
  }

  /** Fetches every branch and tag. */
  fetchRefs(): Promise<void> {
    return this.#inTurn(() => this.#fetchRefs());
  }

  async #fetchRefs(): Promise<void> {
    const result = await this.#fetch(["--prune", "origin", ...ALL_REFS]);
    if (result.status !== 0) throw new Problem(`cannot fetch from the clone's origin: ${causeOf(result)}`);
  }

  /** A connection that died in silence would otherwise hold up every later fetch. */
  async #fetch(args: readonly string[], silenceMs: number = SILENCE_MS): Promise<GitResult> {
    const result = await this.git([...this.#command, ...args], {}, silenceMs);
    return result.stalled ? this.#fetch(args, silenceMs * 2) : result;
  }

  /** Two fetches at once would fight over git's lock files. */
  #inTurn(task: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(task);
    this.#queue = done.catch(() => {});
    return done;
  }
}

async function required(running: Promise<GitResult>): Promise<string> {
  const result = await running;
  if (result.status !== 0) throw new Problem(`cannot make a temporary git repository: ${causeOf(result)}`);
  return result.stdout;
}

/**
 * The clone's access settings, with its includes. Those that the mirror reads anyway are left out, or a header would
 * be sent twice.
 */
async function accessSettings(clone: Git, mirror: Git): Promise<Setting[]> {
  const list = async (git: Git): Promise<RegExpExecArray[]> => [
    ...(await required(git(["config", "--list", "--show-origin", "-z"]))).matchAll(
      /[^\0]*\0([^\n\0]*)(?:\n([^\0]*))?\0/g,
    ),
  ];
  const shared = new Set((await list(mirror)).map(([entry]) => entry));
  return (await list(clone))
    .filter(([entry, key = ""]) => ACCESS.test(key) && !shared.has(entry))
    .map(([, key = "", value = "true"]) => ({ key, value }));
}

/** In the environment, credentials reach neither the disk nor the list of processes. */
function asEnvironment(settings: readonly Setting[]): NodeJS.ProcessEnv {
  return Object.fromEntries([
    ["GIT_CONFIG_COUNT", String(settings.length)],
    ...settings.flatMap(({ key, value }, index) => [
      [`GIT_CONFIG_KEY_${index}`, key],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]),
  ]);
}
