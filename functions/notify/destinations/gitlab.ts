import * as z from "zod";
import { apiOf, commitStatuses, FORGE_MEANINGS, forgeKeys } from "../commit-status.ts";
import { token } from "../fields.ts";
import { accepted, exchange, type Meanings } from "../http.ts";

const STATES = { pending: "running", success: "success", failure: "failed", superseded: "canceled" };

const MEANINGS: Meanings = {
  ...FORGE_MEANINGS,
  400: ["rejected", "GitLab found the status invalid"],
  409: ["refused", "another update of the commit was under way"],
};

export const gitlab = z.strictObject({ ...forgeKeys, type: z.literal("gitlab"), token }).transform((keys, issues) => {
  const api = apiOf(keys, issues, (origin) => `${origin}/api/v4`);
  const headers = { authorization: `Bearer ${keys.token}` };
  const provider = commitStatuses(keys, api, {
    hasSubgroups: true,
    // One at a time, since the statuses of one commit conflict.
    pace: { gapMs: 200, burst: 50 },
    async post({ project, sha, branch, state, context, description }, signal) {
      const url = `${api}/projects/${encodeURIComponent(project)}/statuses/${sha}`;
      const body = JSON.stringify({ state: STATES[state], name: context, description, ref: branch });
      const answer = await exchange({ url, headers, body }, signal);
      const hasThatState = answer.status === 400 && answer.body.includes("Cannot transition status");
      if (hasThatState) return answer;
      const lacksCommit = answer.status === 404 && /404 (Commit|References for commit) Not Found/.test(answer.body);
      return accepted(answer, lacksCommit ? { 404: ["rejected", "the repository lacks the commit"] } : MEANINGS);
    },
    check: async (signal) => accepted(await exchange({ url: `${api}/user`, headers }, signal)),
  });
  return { ...keys, provider };
});
