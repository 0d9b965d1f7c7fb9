import * as z from "zod";
import { apiOf, commitStatuses, FORGE_MEANINGS, forgeKeys } from "../commit-status.ts";
import { Undelivered } from "../destination.ts";
import { token } from "../fields.ts";
import { type Answer, accepted, exchange, retryAfterMs, statusText } from "../http.ts";
import { encodedPath } from "../wording.ts";
import { appKeys, type Call, GitHubApp } from "./github-app.ts";

const STATES = { pending: "pending", success: "success", failure: "failure", superseded: "error" };

function usualApi(origin: string): string {
  const { host } = new URL(origin);
  const isCloud = /(^|\.)github\.com$|\.ghe\.com$/.test(host);
  return isCloud ? `https://api.${host.replace(/^api\./, "")}` : `${origin}/api/v3`;
}

/** GitHub throttles with 403 as well as 429. */
function refuseIfThrottled(answer: Answer): void {
  const { status, headers, body } = answer;
  const isSpent = headers["x-ratelimit-remaining"] === "0";
  const resetInMs = isSpent ? Number(headers["x-ratelimit-reset"]) * 1000 - Date.now() : 0;
  const waitMs = retryAfterMs(answer) ?? (resetInMs > 0 ? resetInMs : undefined);
  if (status === 429 || (status === 403 && (waitMs || isSpent || /rate limit/i.test(body)))) {
    throw new Undelivered("throttled", `it answered ${statusText(answer)}, for its rate limit`, waitMs);
  }
}

export const github = z
  .strictObject({ ...forgeKeys, type: z.literal("github"), token: token.optional(), app: appKeys.optional() })
  .refine((keys) => !keys.token !== !keys.app, { path: ["token"], error: "give either `token` or `app`" })
  .transform((keys, issues) => {
    const api = apiOf(keys, issues, usualApi);
    const call: Call = async (path, credential, body, signal, readsBody = false) => {
      const headers = { authorization: `Bearer ${credential}`, accept: "application/vnd.github+json" };
      const answer = await exchange(
        { url: api + path, headers, body: body && JSON.stringify(body), readsBody },
        signal,
      );
      refuseIfThrottled(answer);
      return answer;
    };
    const app = keys.app && new GitHubApp(keys.app, (path, jwt, body, signal) => call(path, jwt, body, signal, true));
    const provider = commitStatuses(keys, api, {
      // GitHub allows 80 such requests in a minute.
      pace: { gapMs: 1000, burst: 15 },
      throttledMs: 60_000,
      async post({ project, sha, state, context, description, url }, signal) {
        const credential = (await app?.tokenFor(project, signal)) ?? keys.token ?? "";
        const status = { state: STATES[state], context, description, target_url: url };
        const answer = await call(`/repos/${encodedPath(project)}/statuses/${sha}`, credential, status, signal);
        // The App's installation may have changed since we were given the token.
        if (answer.status !== 201) app?.forget(project);
        return accepted(answer, FORGE_MEANINGS);
      },
      check: async (signal) =>
        accepted(await call(app ? "/app" : "/user", (await app?.jwt()) ?? keys.token ?? "", undefined, signal)),
    });
    return { ...keys, provider };
  });
