import { createPublicKey, generateKeyPairSync, verify } from "node:crypto";
import { readFileSync } from "node:fs";
import { HTTP } from "cloudevents";
import { Webhook } from "standardwebhooks";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { notificationSchema } from "../../events/notification.ts";
import { ROLLOUT_EVENTS } from "../../events/record.ts";
import { ISOLATED_ENV } from "../support/cli.ts";
import { gitHubSchema } from "../support/github-schema.ts";
import { serveHttp } from "../support/loopback.ts";
import {
  cluster,
  commit,
  deliverTo,
  destination,
  notice,
  SECRET,
  serveService,
  transition,
  warning,
} from "../support/notifications.ts";

const TOKEN = "hunter2-token";
const SHA = commit("new");
const ACME = ["https://github.com/acme/*"];

let service;
beforeEach(async () => {
  service = await serveService(() => [201]);
});
afterEach(() => {
  service.close();
  vi.unstubAllEnvs();
});

const hook = (keys) => destination({ type: "webhook", url: `${service.url}/hunter2-path`, secret: SECRET, ...keys });
const chat = (keys) => destination({ type: "slack", url: `${service.url}/hunter2-path`, ...keys });
const forge = (type, keys) => destination({ type, token: TOKEN, api: `${service.url}/x`, repositories: ACME, ...keys });

async function sent(to, ...notices) {
  expect(await deliverTo(to, ...notices)).toBeUndefined();
  return service.requests.findLast(({ method }) => method === "POST");
}

describe("every destination over HTTP", () => {
  const all = [
    ["webhook", hook],
    ["slack", chat],
    ...["github", "gitea", "gitlab"].map((type) => [type, () => forge(type)]),
  ];

  test.each(all)("%s follows no redirect", async (type, make) => {
    const elsewhere = await serveService();
    service.answer = () => [307, { location: elsewhere.url }];
    const remedy = type.startsWith("git") ? "the repository may have moved" : "we follow no redirect";
    expect((await deliverTo(make(), notice("live"))).message).toContain(remedy);
    expect(elsewhere.requests).toEqual([]);
  });

  test.for(all)("%s needs no body with a 200, nor the end of an error's", async ([, make], { onTestFinished }) => {
    const statuses = [200, 503];
    const slow = await serveHttp((_, response) => response.writeHead(statuses.shift()).write("{"));
    onTestFinished(() => slow.close());
    service.url = slow.url;
    expect(await deliverTo(make(), notice("started"))).toBeUndefined();
    expect((await deliverTo(make(), notice("started"))).message).toBe("it answered 503 Service Unavailable");
  });

  test.each(all)("%s repeats nothing that the service says, and not its address", async (_, make) => {
    for (const status of [400, 401, 403, 404, 410, 422, 429, 500]) {
      service.answer = (request) => [status, {}, JSON.stringify(request)];
      const { message, stack } = await deliverTo(make(), notice("live"));
      expect(message).toContain(`it answered ${status}`);
      expect(stack).not.toMatch(/hunter2|127\.0\.0\.1/);
    }
    service.close();
    expect((await deliverTo(make(), notice("live"))).message).toMatch(/^cannot reach it \(ECONNREFUSED\); [a-z ,]+$/);
  });

  test.each(all)("%s passes Retry-After on, as seconds or as a date", async (_, make) => {
    service.answer = () => [429, { "retry-after": "7" }];
    expect(await deliverTo(make(), notice("live"))).toMatchObject({ obstacle: "throttled", retryAfterMs: 7000 });
    service.answer = () => [429, { "retry-after": new Date(Date.now() + 3_600_000).toUTCString() }];
    expect((await deliverTo(make(), notice("live"))).retryAfterMs).toBeGreaterThan(3_000_000);
  });

  test("is told only of its workspaces, its labels and its events", () => {
    const wants = (keys, more) => hook(keys).wants({ ...notice("live", { labels: { team: "shop" } }), ...more });
    expect(wants({ workspaces: ["fleet-default"], selector: "team=shop", events: ["live"] })).toBe(true);
    expect(wants({ workspaces: ["fleet-local"] })).toBe(false);
    expect(wants({ selector: "team=api" })).toBe(false);
    expect(wants({ events: ["failed"] })).toBe(false);
    expect(wants({ selector: "team!=shop" }, { source: undefined })).toBe(false);
    expect(wants({}, { source: undefined })).toBe(true);
  });
});

describe("a webhook", () => {
  test.each(ROLLOUT_EVENTS)("%s is a signed CloudEvent, as independent libraries read it", async (type) => {
    const { headers, body } = await sent(hook(), notice(type));
    expect(notificationSchema.parse(new Webhook(SECRET).verify(body, headers))).toEqual(JSON.parse(body));
    const event = HTTP.toEvent({ headers, body });
    expect(event.validate()).toBe(true);
    expect(event).toMatchObject({ id: headers["webhook-id"], type: `fleet-status.rollout.${type}`, subject: SHA });
    expect(event.data).toEqual(transition(type).status);
  });

  test("is signed with each secret, and no other", async () => {
    const [next, other] = ["n", "o"].map((letter) => `whsec_${btoa(letter.repeat(32))}`);
    const { headers, body } = await sent(hook({ secret: [SECRET, next] }), notice("live"));
    for (const secret of [SECRET, next]) expect(new Webhook(secret).verify(body, headers).id).toBe("id-1");
    expect(() => new Webhook(other).verify(body, headers)).toThrow("No matching signature");
  });

  test("is valid for a source that has no revision", async () => {
    const request = await sent(hook(), notice("failed", { status: { revision: null } }));
    expect(HTTP.toEvent(request).validate()).toBe(true);
  });

  test.each(["live", "failed", "cluster-troubled"])("the sample of %s is what we send", async (type) => {
    const sample = JSON.parse(readFileSync(new URL(`../../events/samples/notification-${type}.json`, import.meta.url)));
    const { incident, ...status } = notificationSchema.parse(sample).data;
    const step = { type, at: sample.time, sequence: Number(sample.sequence), status, incident };
    expect((await sent(hook(), { ...notice(type), id: sample.id, transition: step })).json).toEqual(sample);
  });
});

describe("a commit status", () => {
  test.each([
    ["started", {}, "pending", "rolling out"],
    ["started", { rollback: true }, "pending", "rolling back to this commit"],
    ["live", {}, "success", "live on 3 of 3"],
    ["live", { rollback: true }, "success", "rolled back; live on 3 of 3"],
    ["failed", {}, "failure", "failed (deploy-error); live on 2 of 3"],
    [
      "blocked",
      { status: { targetedClusters: 0, warnings: [warning("x", { type: "no-targets" })] } },
      "failure",
      "blocked (no-targets)",
    ],
    [
      "suspended",
      { status: { liveClusters: 198, suspendedClusters: 2, targetedClusters: 200 } },
      "success",
      "live on 198 of 200; 2 suspended",
    ],
    [
      "suspended",
      { status: { liveClusters: 0, suspendedClusters: 3, liveElsewhere: false } },
      "pending",
      "live on 0 of 3; 3 suspended",
    ],
    ["superseded", {}, "error", "superseded before it went live"],
  ])("%s %j is %s: %s", async (type, more, state, description) => {
    const { url, json } = await sent(forge("github"), notice(type, more));
    expect(url).toBe(`/x/repos/acme/shop/statuses/${SHA}`);
    expect(json).toEqual({ state, description, context: "fleet-status/fleet-default/shop" });
  });

  test.each(["github", "gitea", "gitlab"])("on %s it has no message, cluster or password", async (type) => {
    const status = {
      reason: "private",
      notes: ["private"],
      behind: [cluster("private")],
      warnings: [warning("private")],
    };
    for (const event of ROLLOUT_EVENTS) {
      const request = await sent(
        forge(type),
        notice(event, { status, repo: "https://u:private@github.com/acme/shop" }),
      );
      expect(JSON.stringify(request)).not.toMatch(/private|oslo/);
    }
  });

  test("a long name still has a context of its own, which fits", async () => {
    const contextOf = async (end) =>
      (await sent(forge("github"), notice("live", { status: { name: "a".repeat(252) + end } }))).json.context;
    expect(await contextOf("x")).toHaveLength(255);
    expect(await contextOf("x")).not.toBe(await contextOf("y"));
  });

  test("a superseded commit is closed only while it is pending", () => {
    const wants = (last) => forge("github").wants(notice("superseded", { earlier: [last] }));
    expect(wants(transition("started"))).toBe(true);
    expect(wants(transition("suspended", { status: { liveElsewhere: false } }))).toBe(true);
    expect(wants(transition("suspended"))).toBe(false);
    expect(wants(transition("blocked"))).toBe(false);
  });

  test.each(["github", "gitea", "gitlab"])("on %s, a repository that has moved is no outage", async (type) => {
    for (const status of [301, 307, 405]) {
      service.answer = () => [status];
      expect((await deliverTo(forge(type), notice("live"))).obstacle).toBe("forbidden");
    }
  });

  test("a late one says when it happened", async () => {
    const { json } = await sent(forge("github"), notice("live", { at: "2026-05-01T12:04:59.000Z" }));
    expect(json.description).toBe("live on 3 of 3; at 2026-05-01 12:04 UTC");
  });

  test("a failure is skipped once its own commit has gone live, and not for another's", () => {
    const wants = (revision) =>
      forge("github").wants(notice("failed", { later: [transition("live", { status: { revision } })] }));
    expect([wants(SHA), wants(commit("next"))]).toEqual([false, true]);
  });

  test("pending is skipped once the outcome is known", () => {
    expect(forge("github").wants(notice("started", { later: [transition("live")] }))).toBe(false);
  });

  test.each([
    ["https://github.com/acme/shop", true],
    ["https://user:password@GitHub.com/Acme/Shop.git/", true],
    ["git@github.com:acme/shop.git", true],
    ["ssh://git@ssh.github.com:443/acme/shop", true],
    ["https://github.com/other/shop", false],
    ["https://github.com/acme-evil/shop", false],
    ["https://github.com/acme/../other/shop", false],
    ["https://github.com/acme/%2e%2e/other/shop", false],
    ["https://github.com/acme/other/shop", false],
    ["https://github.com/acme/shop?x=/y", false],
    ["https://github.com:8443/acme/shop", false],
    ["https://github.com.example/acme/shop", false],
    ["https://github.com@git.example/acme/shop", false],
    ["https://git.example/github.com/acme/shop", false],
    ["/acme/shop", false],
  ])("the token is used for %s: %s", (repo, used) => {
    expect(forge("github").wants(notice("live", { repo }))).toBe(used);
  });

  test.each([null, "v1.2.0", "../../issues", SHA.slice(0, 12)])("the revision %s gets none", (revision) => {
    expect(forge("github").wants(notice("live", { status: { revision } }))).toBe(false);
  });

  test("a server under a path has that path in its addresses only", async () => {
    const to = forge("gitea", { api: `${service.url}/git/api/v1`, repositories: "https://git.example/git/acme/*" });
    for (const repo of ["https://git.example/git/acme/shop", "git@git.example:acme/shop.git"]) {
      expect((await sent(to, notice("live", { repo }))).url).toBe(`/git/api/v1/repos/acme/shop/statuses/${SHA}`);
    }
  });

  test.each([
    ["github", "/api/v3/repos"],
    ["gitea", "/api/v1/repos"],
    ["forgejo", "/api/v1/repos"],
    ["gitlab", "/api/v4/projects"],
  ])("without `api`, %s is asked at the server of its repositories", async (type, root) => {
    const to = forge(type, { api: undefined, repositories: `${service.url}/acme/*` });
    expect((await sent(to, notice("live", { repo: `${service.url}/acme/shop` }))).url).toMatch(
      new RegExp(`^${root}/acme`),
    );
  });
});

describe("GitHub", () => {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const app = { id: 42, privateKey: privateKey.export({ type: "pkcs1", format: "pem" }) };
  const asApp = () => forge("github", { token: undefined, app });
  const playApp = ({ url }) =>
    url.endsWith("/installation") ? [200, {}, '{"id":7}'] : [201, {}, '{"token":"granted"}'];

  test.each(["api.github.com", "ghes-3.19"])("every request fits the OpenAPI description of %s", async (product) => {
    const operationOf = gitHubSchema(product);
    service.answer = playApp;
    for (const to of [forge("github"), asApp()]) {
      for (const type of ROLLOUT_EVENTS) await sent(to, notice(type));
      await to.test(new AbortController().signal);
    }
    const requests = service.requests.map((request) => ({ ...request, url: request.url.slice("/x".length) }));
    expect([...new Set(requests.map(operationOf))].sort()).toEqual([
      "apps/create-installation-access-token",
      "apps/get-authenticated",
      "apps/get-repo-installation",
      "repos/create-commit-status",
      "users/get-authenticated",
    ]);
    expect(() => operationOf({ ...requests[0], json: { state: "canceled" } })).toThrow("allowed values");
  });

  test("an App signs in once, for statuses alone, and again when its token is refused", async () => {
    const to = asApp();
    service.answer = playApp;
    await sent(to, notice("started"));
    await sent(to, notice("live"));
    const [installation, grant, ...posts] = service.requests;
    const [head, claims, signature] = installation.headers.authorization.slice("Bearer ".length).split(".");
    expect(
      verify(
        "sha256",
        Buffer.from(`${head}.${claims}`),
        createPublicKey(privateKey),
        Buffer.from(signature, "base64url"),
      ),
    ).toBe(true);
    expect(JSON.parse(Buffer.from(claims, "base64url")).iss).toBe(42);
    expect(grant).toMatchObject({
      url: "/x/app/installations/7/access_tokens",
      json: { permissions: { statuses: "write" } },
    });
    expect(posts.map(({ headers }) => headers.authorization)).toEqual(["Bearer granted", "Bearer granted"]);

    service.answer = () => [401];
    await deliverTo(to, notice("live"));
    await deliverTo(to, notice("live"));
    expect(service.requests.at(-1).url).toBe("/x/repos/acme/shop/installation");
  });

  test("a 403 is a rate limit only where it says so", async () => {
    const outcome = (headers, body) => {
      service.answer = () => [403, headers, body];
      return deliverTo(forge("github"), notice("live"));
    };
    const reset = { "x-ratelimit-reset": Math.ceil(Date.now() / 1000) + 1800 };
    expect(await outcome({ "retry-after": "30" })).toMatchObject({ obstacle: "throttled", retryAfterMs: 30_000 });
    expect((await outcome({ ...reset, "x-ratelimit-remaining": "0" })).retryAfterMs).toBeGreaterThan(1_700_000);
    expect(await outcome({}, "You have exceeded a secondary rate limit")).toMatchObject({ obstacle: "throttled" });
    expect(await outcome({ ...reset, "x-ratelimit-remaining": "9" })).toMatchObject({ obstacle: "forbidden" });
  });
});

describe("GitLab", () => {
  test("a project in a subgroup gets its status on the GitRepo's branch", async () => {
    const more = { repo: "git@github.com:acme/team/src/shop.git", spec: { branch: "main" } };
    expect(await sent(forge("gitlab"), notice("superseded", more))).toMatchObject({
      url: `/x/projects/acme%2Fteam%2Fsrc%2Fshop/statuses/${SHA}`,
      json: { state: "canceled", name: "fleet-status/fleet-default/shop", ref: "main" },
    });
  });

  /** One commit's pipelines. A post goes to the one that it names, or else to the newest of its ref. */
  function playPipelines() {
    const pipelines = [];
    service.answer = ({ method, json }) => {
      const jobs = pipelines.filter(({ status }) => status);
      if (method === "GET") return [200, {}, JSON.stringify(jobs)];
      const pipeline = pipelines.findLast(
        ({ ref, pipeline_id }) => ref === json.ref && pipeline_id === (json.pipeline_id ?? pipeline_id),
      );
      if (!pipeline) return [404];
      pipeline.status = json.state;
      return [201];
    };
    return pipelines;
  }

  test.each([
    ["no other pipeline", [], "main", 2],
    ["a newer pipeline", [{ pipeline_id: 2, ref: "main" }], "main", 3],
    ["an edit of the branch", [{ pipeline_id: 2, ref: "prod" }], "prod", 3],
  ])("no job stays running after %s", async (_, newer, branch, posts) => {
    const pipelines = playPipelines();
    pipelines.push({ pipeline_id: 1, ref: "main" });
    await sent(forge("gitlab"), notice("started", { spec: { branch: "main" } }));
    expect(pipelines[0].status).toBe("running");
    pipelines.push(...newer);
    await sent(forge("gitlab"), notice("live", { spec: { branch } }));
    expect(pipelines.filter(({ status }) => status !== "success")).toEqual([]);
    expect(service.requests.filter(({ method }) => method === "POST")).toHaveLength(posts);
    const { searchParams } = new URL(service.requests.find(({ method }) => method === "GET").url, service.url);
    expect(searchParams.get("name")).toBe("fleet-status/fleet-default/shop");
  });

  test("an outcome stays owed until its running jobs could be listed", async () => {
    service.answer = ({ method }) => [method === "GET" ? 502 : 201];
    expect((await deliverTo(forge("gitlab"), notice("live"))).obstacle).toBe("unavailable");
  });

  test("a 403 names the role that a protected branch needs", async () => {
    service.answer = () => [403];
    expect(await deliverTo(forge("gitlab"), notice("live"))).toMatchObject({
      obstacle: "forbidden",
      message: expect.stringContaining("Maintainer"),
    });
  });

  test.each([
    [400, "Cannot transition status via :run from :running", undefined],
    [409, "Another update to this commit status is in progress", "forbidden"],
    [404, "404 Project Not Found", "forbidden"],
    [404, "404 Commit Not Found", "refused"],
  ])("%i %s", async (status, message, obstacle) => {
    service.answer = () => [status, {}, JSON.stringify({ message })];
    expect((await deliverTo(forge("gitlab"), notice("started")))?.obstacle).toBe(obstacle);
  });
});

describe("Slack", () => {
  const textsOf = ({ blocks }) => blocks.flatMap((block) => block.elements ?? block.text);
  const linesOf = async (...notices) => textsOf((await sent(chat(), ...notices)).json).map(({ text }) => text);

  test("a failure has the source, the commit and its link, the cause, who is behind and the last good commit", async () => {
    expect(await linesOf(notice("failed", { repo: "https://u:hunter2@github.com/acme/shop.git" }))).toEqual([
      ":x: *fleet-default/shop: failed*",
      "the namespace is being terminated",
      `GitRepo *fleet-default/shop* <https://github.com/acme/shop/commit/${SHA}|${SHA.slice(0, 12)} on github.com>`,
      `live on 2 of 3 · affected: oslo · last good: ${commit("old").slice(0, 12)}`,
    ]);
  });

  test("it hears outcomes only, and nothing of a commit that changes nothing", () => {
    const { wants } = chat();
    const failedBefore = [transition("failed", { status: { revision: commit("old") } }), transition("started")];
    const inherited = { warnings: [warning("the namespace is being terminated", { predatesRevision: true })] };
    expect(ROLLOUT_EVENTS.filter((type) => !wants(notice(type)))).toEqual(["started", "superseded"]);
    expect(wants(notice("live", { unchanged: true, earlier: [transition("live")] }))).toBe(false);
    expect(wants(notice("live", { unchanged: true, rollback: true }))).toBe(true);
    expect(wants(notice("live", { earlier: failedBefore }))).toBe(true);
    expect(wants(notice("failed", { status: inherited, earlier: failedBefore }))).toBe(false);
    expect(wants(notice("failed", { earlier: failedBefore }))).toBe(true);
  });

  test("it hears the last outcome only, and a late one says when it happened", async () => {
    const { wants } = chat();
    expect(wants(notice("failed", { later: [transition("started"), transition("live")] }))).toBe(false);
    expect(wants(notice("failed", { later: [transition("started")] }))).toBe(true);
    expect(wants(notice("live", { later: [transition("live", { unchanged: true })] }))).toBe(true);
    expect((await linesOf(notice("live", { at: "2026-05-01T12:04:59.000Z" }))).at(-1)).toMatch(
      /^at 2026-05-01 12:04 UTC/,
    );
  });

  test("a rollback and a recovery say what they are", async () => {
    expect((await linesOf(notice("live", { rollback: true })))[0]).toContain("rolled back");
    expect((await linesOf(notice("live", { earlier: [transition("failed"), transition("started")] })))[0]).toContain(
      "recovered",
    );
  });

  test("text from clusters and tenants pings nobody and makes no link", async () => {
    const text = "<!channel> @here <https://evil.example|click> www.evil.example *bold*";
    const status = {
      name: "evil.example",
      revision: text,
      behind: [cluster(text)],
      warnings: [warning(text)],
      lastLive: { revision: text, at: null },
    };
    const { json } = await sent(chat(), notice("failed", { status }));
    expect(JSON.stringify(json)).not.toMatch(/[<>]/);
    expect(json.text).not.toContain(".");
    for (const part of textsOf(json).filter(({ type }) => type === "mrkdwn")) {
      expect(part).toMatchObject({ verbatim: true, text: expect.not.stringMatching(/channel|here|www/) });
    }
    const [, title] = await linesOf(notice("live", { repo: "https://git.example/a b/c&d!" }));
    expect(title).toContain(`<https://git.example/a%20b/c%26d!/commit/${SHA}|`);
  });

  test.each([
    ["https://git.example/aB3dE6gH9jK2mN5p/acme/shop.git", false],
    ["https://git.example/acme/0123456789abcdef0123456789abcdef/shop", false],
    ["https://git.example/QwErTyUiOpASdFgH/shop", false],
    ["https://git.example/platform-engineering/KubernetesManifests2/shop", true],
    ["git@git.example:acme/aB3dE6gH9jK2mN5p.git", true],
  ])("an address that may hold a token gets no link: %s", async (repo, isLinked) => {
    const [, title] = await linesOf(notice("live", { repo }));
    expect(title.includes("git.example")).toBe(isLinked);
  });

  test("fifty sources are all named, and a thousand of the largest still fit a message", async () => {
    const many = (count, status) => Array.from({ length: count }, (_, at) => notice("failed", { status: status(at) }));
    const lines = await linesOf(...many(50, (at) => ({ name: `app-${at}` })));
    expect(lines[0]).toBe(":x: *50 sources: failed*");
    expect(new Set(lines.join(" ").match(/app-\d+/g)).size).toBe(50);

    const long = "&".repeat(300);
    const largest = (at) => ({
      name: `${at}`.padEnd(253, "a"),
      behind: Array(10).fill(cluster(long)),
      warnings: [warning(long)],
    });
    const { json } = await sent(chat(), ...many(1000, largest));
    expect(JSON.stringify(json).length).toBeLessThan(12_000);
    expect(Math.max(...textsOf(json).map(({ text }) => text.length))).toBeLessThanOrEqual(3000);
  });
});

describe.each(["slack", "teams"])("chat, as %s", (type) => {
  const chat = (keys) => destination({ type, url: `${service.url}/hunter2`, ...keys });
  const bodyOf = async (to, ...notices) => JSON.stringify((await sent(to, ...notices)).json);
  const broken = (name, more) => {
    const text = `${name}-app: line 3: bad`;
    const one = {
      ...warning(text),
      cause: `${name}-app: line *: bad`,
      type: "deploy-error",
      next: `Mend ${name}.`,
      ...more,
    };
    return notice("failed", { status: { name, warnings: [one] } });
  };

  test("`problemsOnly` leaves out routine successes, and keeps a recovery that one has followed", () => {
    const { wants } = chat({ problemsOnly: true });
    const recovery = { earlier: [transition("failed")], later: [transition("live")] };
    const routine = [notice("live"), notice("suspended")];
    const news = [notice("failed"), notice("recovered"), notice("live", recovery), notice("live", { rollback: true })];
    expect([routine.map(wants), news.every(wants), routine.every(chat().wants)]).toEqual([[false, false], true, true]);
  });

  test("a shared cause keeps its numbers, and has a next step", async () => {
    const body = await bodyOf(chat(), broken("web"), broken("api"));
    expect(body).toContain("*-app: line 3: bad");
    expect(body).toContain("Next, for fleet-default/api and likewise the rest: Mend api.");
  });

  test("the clusters that have the trouble are told apart from those that are only behind", async () => {
    const one = broken("web", { clusters: [cluster("canary")], moreClusters: 2 });
    const counts = { liveClusters: 0, targetedClusters: 5, behind: ["canary", "oslo"].map(cluster) };
    Object.assign(one.transition.status, counts);
    expect(await bodyOf(chat(), one)).toContain("affected: canary and 2 more · also behind: oslo and 1 more");
  });

  test("`link` leads to the source's page", async () => {
    const link = "https://rancher.example/fleet.cattle.io.{kind}/{workspace}/{name}";
    expect(await bodyOf(chat({ link }), notice("live"))).toContain(
      "https://rancher.example/fleet.cattle.io.gitrepo/fleet-default/shop",
    );
  });

  test("a test message has every key of a real one", async () => {
    const keysIn = (value) =>
      typeof value === "object"
        ? Object.entries(value).flatMap(([key, one]) => [key.replace(/\d+/, ""), ...keysIn(one)])
        : [];
    const to = chat({ link: "https://rancher.example/{name}" });
    const real = new Set(keysIn((await sent(to, broken("web"))).json));
    await to.test(AbortSignal.timeout(10_000));
    expect(new Set(keysIn(service.requests.at(-1).json))).toEqual(real);
  });
});

test("Teams gets a card of under 28 KB, in which nothing that a cluster said is Markdown", async () => {
  const status = (index) => ({
    name: `source-${index}`.padEnd(60, "x"),
    warnings: [warning("[a](https://evil.example) €".repeat(99))],
  });
  const notices = Array.from({ length: 1000 }, (_, index) => notice("failed", { status: status(index) }));
  const { json } = await sent(destination({ type: "teams", url: service.url }), ...notices);
  const content = { type: "AdaptiveCard", version: "1.4" };
  expect(json).toMatchObject({
    type: "message",
    attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content }],
  });
  const { body } = json.attachments[0].content;
  expect(new Set(body.flatMap(({ inlines }) => inlines.map(({ type }) => type)))).toEqual(new Set(["TextRun"]));
  expect(Buffer.byteLength(JSON.stringify(json))).toBeLessThan(28_000);
});

test.each(["github", "gitea", "gitlab"])("a status on %s links to the source's page", async (type) => {
  const { json } = await sent(forge(type, { link: "https://rancher.example/{workspace}/{name}" }), notice("started"));
  expect(json.target_url).toBe("https://rancher.example/fleet-default/shop");
});

test.each([
  [{ link: "javascript:alert(1)" }, "link: give an https://"],
  [{ link: "https://me:hunter2@rancher.example/" }, "without a password"],
  [{ link: "https://rancher.example/{namespace}" }, "only {workspace}, {kind} and {name}"],
  [{ problemsOnly: "sometimes" }, "problemsOnly: give true or false"],
])("%j is refused", (keys, cause) => {
  expect(() => destination({ type: "slack", url: service.url, ...keys })).toThrow(cause);
});

test("a webhook's test event is a real one but for its type, and is not live", async () => {
  await destination({ type: "webhook", url: service.url, secret: SECRET }).test(AbortSignal.timeout(10_000));
  const { json } = service.requests.at(-1);
  expect(json).toMatchObject({ type: "fleet-status.test", data: { verdict: "progressing" } });
  expect(notificationSchema.safeParse({ ...json, type: "fleet-status.rollout.started" }).error).toBeUndefined();
});

describe("EventBridge", () => {
  const bus = () => {
    for (const [name, value] of Object.entries({ ...ISOLATED_ENV, AWS_ENDPOINT_URL: service.url }))
      vi.stubEnv(name, value);
    return destination({ type: "eventbridge", bus: "arn:aws:events:eu-north-1:123456789012:event-bus/releases" });
  };
  const answering = (put, described = [200, {}, "{}"]) => {
    service.answer = ({ headers }) => (headers["x-amz-target"].endsWith("PutEvents") ? put : described);
  };

  test("the event goes to the region of the bus, from a source that our own rules do not match", async () => {
    answering([200, {}, '{"Entries":[{"EventId":"1"}]}']);
    const { headers, json } = await sent(bus(), notice("live"));
    expect(headers.authorization).toContain("/eu-north-1/events/");
    expect(json.Entries).toMatchObject([{ Source: "fleet-status.rollout", DetailType: "fleet-status.rollout.live" }]);
  });

  test("a bus that we may not describe, as in another account, gets the event", async () => {
    const denied = [400, {}, '{"__type":"AccessDeniedException","message":"hunter2"}'];
    answering([200, {}, '{"Entries":[{"EventId":"1"}]}'], denied);
    expect((await sent(bus(), notice("live"))).json.Entries).toHaveLength(1);
    answering(denied, denied);
    expect((await deliverTo(bus(), notice("live"))).message).toMatch(
      /^it answered AccessDeniedException; allow events:PutEvents/,
    );
  });

  test("a failed entry and a missing bus are failures, though AWS answers 200 to both", async () => {
    answering([200, {}, '{"Entries":[{"ErrorCode":"ThrottlingException"}]}']);
    expect((await deliverTo(bus(), notice("live"))).obstacle).toBe("throttled");
    answering(
      [200, {}, '{"Entries":[{"EventId":"1"}]}'],
      [400, {}, '{"__type":"ResourceNotFoundException","message":"hunter2"}'],
    );
    expect((await deliverTo(bus(), notice("live"))).message).toBe(
      "it answered ResourceNotFoundException; the bus does not exist",
    );
  });
});
