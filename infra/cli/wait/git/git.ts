import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { codeOf, Problem } from "../../../../functions/lib/errors.ts";

export interface GitResult {
  readonly status: number | null;
  readonly stdout: string;
  /** Never print it: it can quote an address with its password. `causeOf` puts it in our words. */
  readonly stderr: string;
  /** It was stopped for printing nothing on stderr. */
  readonly stalled: boolean;
}

/** Runs git in one repository, and stops it after `silenceMs` without progress. */
export type Git = (args: readonly string[], env?: NodeJS.ProcessEnv, silenceMs?: number) => Promise<GitResult>;

const SETTINGS: NodeJS.ProcessEnv = {
  LC_ALL: "C",
  // GIT_ASKPASS stays, since CI systems hand over their credentials with it.
  GIT_TERMINAL_PROMPT: "0",
  GCM_INTERACTIVE: "never",
  SSH_ASKPASS: undefined,
  SSH_ASKPASS_REQUIRE: "never",
  // Only the commits' own parents count.
  GIT_NO_REPLACE_OBJECTS: "1",
  GIT_GRAFT_FILE: "",
  // A git hook inherits these, and they would lead to another repository.
  GIT_DIR: undefined,
  GIT_COMMON_DIR: undefined,
  GIT_WORK_TREE: undefined,
  GIT_OBJECT_DIRECTORY: undefined,
  GIT_ALTERNATE_OBJECT_DIRECTORIES: undefined,
  GIT_QUARANTINE_PATH: undefined,
};

/** A partial clone would otherwise fetch any object that it is asked about. */
export const OFFLINE: NodeJS.ProcessEnv = { GIT_ALLOW_PROTOCOL: "none" };

export function gitIn(dir: string, signal: AbortSignal, settings: NodeJS.ProcessEnv = {}): Git {
  return async (args, env, silenceMs) => {
    signal.throwIfAborted();
    // In a session of its own, ssh finds no terminal to prompt on, and git can be stopped with all its children.
    const detached = process.platform !== "win32";
    const child = spawn("git", ["-C", dir, ...args], {
      env: { ...process.env, ...SETTINGS, ...settings, ...env },
      stdio: ["ignore", "pipe", "pipe"],
      detached,
    });
    const kill = (name: NodeJS.Signals): void => {
      try {
        if (child.pid) process.kill(detached ? -child.pid : child.pid, name);
      } catch {
        // It has just ended.
      }
    };
    const stop = (): void => {
      // The process is exiting, and cannot wait for SIGTERM to work.
      kill("SIGKILL");
      // A daemon that git started, such as ssh's master, may hold the pipes open.
      for (const stream of [child.stdout, child.stderr]) stream.destroy();
    };
    let stalled = false;
    const stall = (): void => {
      stalled = true;
      // Git then removes its lock files, so it can be run again.
      kill("SIGTERM");
    };
    const silence = silenceMs === undefined ? undefined : setTimeout(stall, silenceMs);
    child.stderr.on("data", () => silence?.refresh());
    signal.addEventListener("abort", stop);
    try {
      const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
      signal.throwIfAborted();
      return { status: child.exitCode, stdout: stdout.replace(/\n$/, ""), stderr, stalled };
    } catch (error) {
      signal.throwIfAborted();
      throw codeOf(error) === "ENOENT" ? new Problem("git is not installed, or not on the PATH") : error;
    } finally {
      clearTimeout(silence);
      signal.removeEventListener("abort", stop);
    }
  };
}

/** What git printed, or undefined if it failed. */
export async function outputOf(running: Promise<GitResult>): Promise<string | undefined> {
  const { status, stdout } = await running;
  return status === 0 ? stdout : undefined;
}

const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/cannot change to/, "there is no such folder"],
  [/dubious ownership/, "it belongs to another user; allow it with git's safe.directory setting"],
  [/fatal: not a git repository/, "it is not a git repository"],
  [
    /could not read (?:Username|Password)|Authentication failed|Permission denied|error: 40[13]/,
    "the clone has no credentials that it accepts; let the checkout step keep them",
  ],
  [/Host key verification failed/, "its ssh host key is not known"],
  [/certificate/i, "its TLS certificate is not trusted"],
  [/Could not resolve (?:host|proxy)/, "its name cannot be resolved"],
  [/Failed to connect|Couldn't connect|unable to connect|Connection (?:refused|timed out)/, "it cannot be reached"],
  [/not found|does not appear to be a git repository/i, "it does not exist, or these credentials may not see it"],
  [/error: (?:5\d\d|429)/, "its server is failing or busy"],
  [/bad\/illegal format|URL rejected/, "its address is not valid"],
  [/No space left/, "the disk is full"],
  [/unknown option/, "this needs git 2.31 or later"],
];

export function causeOf({ status, stderr }: GitResult): string {
  return CAUSES.find(([pattern]) => pattern.test(stderr))?.[1] ?? `git failed with exit code ${status}`;
}
