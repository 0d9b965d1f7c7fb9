import * as z from "zod";
import { apiOf, commitStatuses, FORGE_MEANINGS, forgeKeys } from "../commit-status.ts";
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
      async post({ project, sha, state, context, description }, signal) {
        const url = `${api}/repos/${encodedPath(project)}/statuses/${sha}`;
        const body = JSON.stringify({ state: STATES[state], context, description });
        return accepted(await exchange({ url, headers, body }, signal), FORGE_MEANINGS);
      },
      check: async (signal) => accepted(await exchange({ url: `${api}/repos/search?limit=1`, headers }, signal)),
    });
    return { ...keys, provider };
  });
