import { hash } from "node:crypto";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { RECORD_VERSION } from "../../events/record.ts";
import { GIT_REPO } from "../../functions/lib/fleet/kinds.ts";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { attempt } from "../../functions/notify/attempt.ts";
import { chat, chatKeys } from "../../functions/notify/chat/provider.ts";
import { parseDestinations } from "../../functions/notify/config.ts";
import { slackMessage } from "../../functions/notify/destinations/slack.ts";
import { objectPath } from "../../infra/sandbox/admin.ts";
import { serveHttp } from "./loopback.ts";
import * as make from "./objects.ts";
import { recordOf } from "./records.ts";

export const SECRET = `whsec_${Buffer.from("hunter2-".repeat(4)).toString("base64")}`;
export const commit = (name) => hash("sha1", String(name));
export const cluster = (name) => ({ namespace: "fleet-default", name: `c-${name}`, displayName: name });

export function warning(detail, more = {}) {
  const cause = { type: "deploy-error", health: "troubled", message: detail, detail, cause: detail };
  return { ...cause, since: null, predatesRevision: false, clusters: [cluster("oslo")], ...more };
}

/** A status that fits a type of transition. */
export function statusAt(type, more = {}) {
  const live = type === "live" || type === "recovered";
  const troubled = ["failed", "blocked", "degraded"].includes(type);
  return {
    kind: "GitRepo",
    namespace: "fleet-default",
    name: "shop",
    health: live ? "healthy" : troubled ? "troubled" : type === "suspended" ? type : "progressing",
    since: null,
    warnings: troubled ? [warning("the namespace is being terminated")] : [],
    revision: commit("new"),
    verdict: live ? "live" : type === "failed" || type === "blocked" ? type : "progressing",
    reason: "",
    unproven: false,
    liveElsewhere: type === "suspended",
    fleetReady: live,
    liveClusters: live ? 3 : 2,
    suspendedClusters: type === "suspended" ? 1 : 0,
    targetedClusters: 3,
    behind: live ? [] : [cluster("oslo")],
    lastLive: { revision: commit("old"), at: null },
    notes: [],
    ...more,
  };
}

export function transition(type, { status, ...more } = {}) {
  return { sequence: 1, type, at: new Date().toISOString(), status: statusAt(type, status), ...more };
}

export function notice(
  type,
  { repo = "https://github.com/acme/shop.git", spec, labels, earlier = [], later = [], ...more } = {},
) {
  const source = parseObject(
    GIT_REPO,
    make.fleetObject("GitRepo", "fleet-default", "shop", { labels, spec: { repo, ...spec } }),
  );
  return { id: "id-1", transition: transition(type, more), earlier, later, source, labels: source.labels };
}

export const destinationsOf = (...destinations) =>
  parseDestinations("the test's file", JSON.stringify({ destinations }));
export const destination = (keys) => destinationsOf({ name: "one", ...keys })[0];

/** Resolves to the `Undelivered`, or to undefined. */
export const deliverTo = (to, ...notices) =>
  attempt(new AbortController().signal, (signal) => to.send(notices, signal));

/** A service on loopback that keeps its requests. `answer` gives a status, headers and a body. */
export async function serveService(answer = () => [200]) {
  const service = { requests: [], answer };
  const http = await serveHttp(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const body = await text(incoming);
    const request = { method, url, headers, body, json: body && JSON.parse(body) };
    service.requests.push(request);
    const [status, answerHeaders, answerBody] = await service.answer(request);
    response.writeHead(status, answerHeaders).end(answerBody);
  });
  return Object.assign(service, http);
}

/** Plays `rollout-record`: adds transitions to a GitRepo's record, under its lock. Returns the last one. */
export async function record(admin, source, ...steps) {
  const { namespace, name } = source.metadata;
  const { uid } = (await admin.get(source)).metadata;
  const manifest = recordOf(source);
  for (;;) {
    const stored = await admin.exchange("GET", objectPath(manifest));
    const earlier = stored.status === 200 ? (stored.body.status?.transitions ?? []) : [];
    const at = new Date().toISOString();
    const next = (earlier.at(-1)?.sequence ?? 0) + 1;
    const added = steps.map(({ type, status, ...more }, index) =>
      transition(type, { at, ...more, sequence: next + index, status: { namespace, name, ...status } }),
    );
    const status = {
      ...statusAt("started", { namespace, name, since: undefined, lastLive: undefined }),
      ...{ version: RECORD_VERSION, uid, resourceVersion: "1", clusters: "2/3", state: "progressing", updatedAt: at },
      history: [],
      transitions: [...earlier, ...added],
      memory: { timers: [], revisions: [], paidAt: 0 },
    };
    const { status: code, body } =
      stored.status === 200
        ? await admin.exchange("PATCH", objectPath(manifest), {
            metadata: { resourceVersion: stored.body.metadata.resourceVersion },
            status,
          })
        : await admin.exchange("POST", objectPath(manifest).replace(/\/[^/]+$/, ""), { ...manifest, status });
    if (code < 300) return added.at(-1);
    if (code !== 409) throw new Error(`cannot write the record: ${JSON.stringify(body)}`);
  }
}

/** A chat destination that keeps the messages that it would post to Slack. */
export function chatDestination(more = {}) {
  const keys = { type: "slack", url: "http://127.0.0.1:1/", ...more };
  const messages = [];
  const { send } = chat(z.object(chatKeys).parse({ name: "one", ...keys }), async (message) =>
    messages.push(slackMessage(message)),
  );
  return { ...destination(keys), send, messages };
}
