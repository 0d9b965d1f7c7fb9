import * as z from "zod";
import { apiOf, commitStatuses, FORGE_MEANINGS, forgeKeys } from "../commit-status.ts";
import { Undelivered } from "../destination.ts";
import { token } from "../fields.ts";
import { accepted, exchange } from "../http.ts";
import { encodedPath } from "../wording.ts";

/** Its `skipped` and `warning` count as success, so a superseded commit gets `error`. */
const STATES = { pending: "pending", success: "success", failure: "failure", superseded: "error" };

/** Forgejo has the same API. */
export const gitea = z
  .strictObject({ ...forgeKeys, type: z.enum(["gitea", "forgejo"]), token })
  .transform((keys, issues) => {
    const api = apiOf(keys, issues, (origin) => `${origin}/api/v1`);
    const headers = { authorization: `token ${keys.token}` };
    const provider = commitStatuses(keys, api, {
      async post({ project, sha, state, context, description, url }, signal) {
        const repository = `${api}/repos/${encodedPath(project)}`;
        const body = JSON.stringify({ state: STATES[state], context, description, target_url: url });
        const answer = await exchange({ url: `${repository}/statuses/${sha}`, headers, body }, signal);
        // Gitea answers 500 for a commit that it lacks, and a tenant can pin one. That must not pass for an outage.
        const commit =
          answer.status === 500 && (await exchange({ url: `${repository}/git/commits/${sha}`, headers }, signal));
        if (commit && commit.status === 404) throw new Undelivered("refused", "the repository lacks the commit");
        return accepted(answer, FORGE_MEANINGS);
      },
      check: async (signal) => accepted(await exchange({ url: `${api}/repos/search?limit=1`, headers }, signal)),
    });
    return { ...keys, provider };
  });
