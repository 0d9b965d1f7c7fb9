import { isSameRepository, parseRepository, type Repository } from "../../../../functions/lib/fleet/repository.ts";
import { type Git, outputOf } from "./git.ts";
import { findCommit } from "./history.ts";

/** A branch and where its name came from, or why there is none. */
export type Branch = { readonly name: string; readonly from: string } | { readonly unknown: string };

/** The variables in which a CI system describes its job. */
interface CiSystem {
  readonly branch: string;
  /** The values of `branch` that are branches, with the name as the first group. */
  readonly form: RegExp;
  readonly commit: string;
  /** Identifies the job's own clone when `commit` is not a hash. */
  readonly repository?: string;
  /** Variables whose value can show that the job was not started for that branch. */
  readonly unless?: Readonly<Record<string, RegExp>>;
}

const ANY = /(.+)/;
const BRANCH_REF = /^refs\/heads\/(.+)/;
const GITHUB = {
  commit: "GITHUB_SHA",
  unless: {
    // Other events, such as workflow_run, name the default or base branch whichever branch started them.
    GITHUB_EVENT_NAME: /^(?!(?:push|create|workflow_dispatch|schedule|deployment|deployment_status)$)./,
    GITHUB_REF_TYPE: /^tag$/,
  },
} as const;

/** The first that has set a variable decides. Jenkins is last, since scripts and images use its names too. */
const CI_SYSTEMS: readonly CiSystem[] = [
  { branch: "GITHUB_REF", form: BRANCH_REF, ...GITHUB },
  { branch: "GITHUB_REF_NAME", form: ANY, ...GITHUB },
  {
    branch: "CI_COMMIT_BRANCH",
    form: ANY,
    commit: "CI_COMMIT_SHA",
    unless: { CI_COMMIT_TAG: ANY, CI_MERGE_REQUEST_IID: ANY },
  },
  { branch: "BUILD_SOURCEBRANCH", form: BRANCH_REF, commit: "BUILD_SOURCEVERSION" },
  {
    branch: "BUILDKITE_BRANCH",
    form: ANY,
    commit: "BUILDKITE_COMMIT",
    repository: "BUILDKITE_REPO",
    unless: { BUILDKITE_TAG: ANY, BUILDKITE_PULL_REQUEST: /^(?!false$)./ },
  },
  { branch: "CODEBUILD_WEBHOOK_TRIGGER", form: /^branch\/(.+)/, commit: "CODEBUILD_RESOLVED_SOURCE_VERSION" },
  {
    branch: "GIT_BRANCH",
    form: /^(?:refs\/heads\/|(?:refs\/remotes\/)?origin\/)?(?!(?:refs|origin|tags)\/|(?:HEAD|detached)$)(.+)/,
    commit: "GIT_COMMIT",
    repository: "GIT_URL",
    unless: { TAG_NAME: ANY, CHANGE_ID: ANY },
  },
];

/**
 * The branch that is checked out, or else the CI job's. `origin/*` proves nothing: it goes stale in a reused folder,
 * and a commit that is promoted from one branch to the next is on both.
 */
export async function findBranch(git: Git, head: string, origin: Repository | undefined): Promise<Branch> {
  const name = BRANCH_REF.exec((await outputOf(git(["symbolic-ref", "--quiet", "HEAD"]))) ?? "")?.[1];
  if (name) return { name, from: "the checkout" };
  const system = CI_SYSTEMS.find(({ branch, commit }) => variable(branch) || variable(commit));
  return system ? branchOfJob(system, git, head, origin) : { unknown: "no CI variable names its branch" };
}

async function branchOfJob(system: CiSystem, git: Git, head: string, origin: Repository | undefined): Promise<Branch> {
  const { branch, form, commit, repository = "", unless = {} } = system;
  const [objection] = Object.entries(unless).find(([key, pattern]) => pattern.test(variable(key))) ?? [];
  if (objection) return { unknown: `with ${objection}=${variable(objection)}, ${branch} is not the job's branch` };
  const name = form.exec(variable(branch))?.[1];
  if (!name) return { unknown: `${branch} names no branch` };

  // A job may check out another repository or commit than its own, and then its branch says nothing.
  const stated = variable(commit);
  if (stated === head) return { name, from: branch };
  const own = parseRepository(variable(repository));
  if (own && origin && !isSameRepository(own, origin)) return { unknown: `its origin is not the job's ${repository}` };
  return !stated || (await builtCommit(git, stated, head)) === head
    ? { name, from: branch }
    : { unknown: `it is not at the job's ${commit}` };
}

/** Buildkite passes on what was typed. `HEAD` is the branch's tip, which its agent fetches and checks out. */
async function builtCommit(git: Git, stated: string, head: string): Promise<string | undefined> {
  return stated === "HEAD" ? ((await findCommit(git, "FETCH_HEAD")) ?? head) : findCommit(git, stated);
}

function variable(name: string): string {
  return process.env[name] ?? "";
}
