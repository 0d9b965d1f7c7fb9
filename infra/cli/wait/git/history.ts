import { Problem } from "../../../../functions/lib/errors.ts";
import { causeOf, type Git, OFFLINE, outputOf } from "./git.ts";

export const FULL_HASH = /^(?:[\da-f]{40}|[\da-f]{64})$/;

/** The commit that a revision names, if this repository has it. */
export async function findCommit(git: Git, revision: string): Promise<string | undefined> {
  const found = await outputOf(git(["rev-parse", "--verify", "--end-of-options", `${revision}^{commit}`], OFFLINE));
  return found && FULL_HASH.test(found) ? found : undefined;
}

export async function isShallow(git: Git): Promise<boolean> {
  return (await outputOf(git(["rev-parse", "--is-shallow-repository"]))) !== "false";
}

/** Whether one commit descends from another, given as full hashes. Undefined if this repository has too little to tell. */
export async function ancestry(git: Git, commit: string, ancestor: string): Promise<boolean | undefined> {
  // Even the oldest commit of a shallow clone names its parents, so an ordinary push needs no fetch.
  const [header = ""] = (await git(["cat-file", "commit", ancestor], OFFLINE)).stdout.split("\n\n");
  if (header.split("\n").includes(`parent ${commit}`)) return false;

  if (!(await findCommit(git, commit))) return undefined;
  if (header && (await isAncestor(git, ancestor, commit))) return true;
  if (header && (await isAncestor(git, commit, ancestor))) return false;
  return (await isShallow(git)) ? undefined : false;
}

async function isAncestor(git: Git, ancestor: string, commit: string): Promise<boolean> {
  const result = await git(["merge-base", "--is-ancestor", ancestor, commit], OFFLINE);
  if (result.status !== 0 && result.status !== 1) throw new Problem(`cannot read the history: ${causeOf(result)}`);
  return result.status === 0;
}
