import * as z from "zod";
import { apiOf, type CommitStatus, commitStatuses, FORGE_MEANINGS, forgeKeys } from "../commit-status.ts";
import { token } from "../fields.ts";
import { type Answer, accepted, exchange, jsonIn, type Meanings } from "../http.ts";

const STATES = { pending: "running", success: "success", failure: "failed", superseded: "canceled" };

const MEANINGS: Meanings = {
  ...FORGE_MEANINGS,
  400: ["refused", "GitLab found the status invalid"],
  403: ["forbidden", "the token needs the scope api, and on a protected branch the role Maintainer"],
  409: ["forbidden", "another update of the commit was under way"],
};

const jobsSchema = z.array(z.object({ status: z.string(), ref: z.string().nullish(), pipeline_id: z.int().nullish() }));

/** Where a status goes. Without a pipeline, GitLab takes the newest one of that commit and ref. */
interface Place {
  readonly ref?: string | null | undefined;
  readonly pipeline_id?: number | null | undefined;
}

export const gitlab = z.strictObject({ ...forgeKeys, type: z.literal("gitlab"), token }).transform((keys, issues) => {
  const api = apiOf(keys, issues, (origin) => `${origin}/api/v4`);
  const headers = { authorization: `Bearer ${keys.token}` };
  const projectAt = (project: string): string => `${api}/projects/${encodeURIComponent(project)}`;
  const checked = (answer: Answer): Answer => {
    const lacksCommit = answer.status === 404 && /404 (Commit|References for commit) Not Found/.test(answer.body);
    return accepted(answer, lacksCommit ? { 404: ["refused", "the repository lacks the commit"] } : MEANINGS);
  };

  const postTo = async (place: Place, status: CommitStatus, signal: AbortSignal): Promise<Answer> => {
    const { project, sha, state, context: name, description, url } = status;
    const body = JSON.stringify({ state: STATES[state], name, description, target_url: url, ...place });
    const answer = await exchange({ url: `${projectAt(project)}/statuses/${sha}`, headers, body }, signal);
    const hasThatState = answer.status === 400 && answer.body.includes("Cannot transition status");
    return hasThatState ? answer : checked(answer);
  };

  /** Our jobs that are still running. Each keeps its pipeline from ending, also once there is a newer one. */
  const running = async ({ project, sha, context }: CommitStatus, signal: AbortSignal): Promise<Place[]> => {
    const search = new URLSearchParams({ name: context, all: "true", per_page: "100" });
    const url = `${projectAt(project)}/repository/commits/${sha}/statuses?${search}`;
    const jobs = jsonIn(checked(await exchange({ url, headers, readsBody: true }, signal)), jobsSchema) ?? [];
    return jobs.filter(({ status }) => status === STATES.pending).map(({ ref, pipeline_id }) => ({ ref, pipeline_id }));
  };

  const provider = commitStatuses(keys, api, {
    hasSubgroups: true,
    // One at a time, since the statuses of one commit conflict.
    pace: { gapMs: 200, burst: 50 },
    async post(status, signal) {
      // First the newest pipeline, which a merge request shows. That is usually the only one.
      const answer = await postTo({ ref: status.branch }, status, signal);
      if (status.state !== "pending")
        for (const place of await running(status, signal)) await postTo(place, status, signal);
      return answer;
    },
    check: async (signal) => accepted(await exchange({ url: `${api}/user`, headers }, signal)),
  });
  return { ...keys, provider };
});
