import { type Git, outputOf } from "./git.ts";

/** The variables in which CI systems name a job's branch and commit, and the form of a value that is a branch. */
const CI_VARIABLES = [
  { branch: "GITHUB_REF", commit: "GITHUB_SHA", form: /^refs\/heads\/(.+)/ },
  { branch: "GITHUB_REF_NAME", commit: "GITHUB_SHA", form: /(.+)/, unless: "GITHUB_REF" },
  { branch: "CI_COMMIT_BRANCH", commit: "CI_COMMIT_SHA", form: /(.+)/ },
  { branch: "BUILD_SOURCEBRANCH", commit: "BUILD_SOURCEVERSION", form: /^refs\/heads\/(.+)/ },
  { branch: "GIT_BRANCH", commit: "GIT_COMMIT", form: /^(?:origin\/)?(?!refs\/)(.+)/ },
] as const;

/** The branch that is checked out, or that a detached checkout was made from. */
export async function currentBranch(git: Git, head: string): Promise<string | undefined> {
  return (await branchBehind(git, "HEAD", "refs/heads/")) ?? branchOfJob(head) ?? (await onlyBranchAt(git, head));
}

/** The branch that a symbolic ref points to. */
export async function branchBehind(git: Git, ref: string, prefix: string): Promise<string | undefined> {
  const target = await outputOf(git(["symbolic-ref", "--quiet", ref]));
  return target?.startsWith(prefix) ? target.slice(prefix.length) : undefined;
}

/** A job may check out another repository or commit than its own, and then its branch says nothing. */
function branchOfJob(head: string): string | undefined {
  const { env } = process;
  return CI_VARIABLES.filter((names) => (env[names.commit] ?? head) === head)
    .filter((names) => !("unless" in names && env[names.unless]))
    .map(({ branch, form }) => form.exec(env[branch] ?? "")?.[1])
    .find(Boolean);
}

async function onlyBranchAt(git: Git, head: string): Promise<string | undefined> {
  const listed = await git([
    "for-each-ref",
    "--points-at",
    head,
    "--format=%(refname:lstrip=3)",
    "refs/remotes/origin",
  ]);
  const names = listed.stdout.split("\n").filter((name) => name !== "" && name !== "HEAD");
  return names.length === 1 ? names[0] : undefined;
}
