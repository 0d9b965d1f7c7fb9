import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { parseDestinations } from "../../functions/notify/config.ts";
import * as http from "../../functions/notify/http.ts";
import { DestinationsFile } from "../../infra/daemon/notify/destinations-file.ts";
import { cli, ROOT } from "../support/cli.ts";
import { scratchFile } from "../support/loopback.ts";
import { commit, deliverTo, destination, notice, SECRET, serveService } from "../support/notifications.ts";

const SLACK = "name: ops, type: slack, url: https://chat.example/hunter2";
const FORGE = "name: forge, type: github, token: hunter2";
const list = (...entries) => `destinations:\n${entries.map((entry) => `  - { ${entry} }\n`).join("")}`;
const namesIn = (source) => parseDestinations("x", source).map(({ name }) => name);

describe("a mistake is refused with its key, and without a secret", () => {
  test.each([
    ["", "destinations: it is missing"],
    ["hunter2", "expected a map of keys"],
    [`- { ${SLACK} }`, "expected a map of keys"],
    [`version: 2\n${list(SLACK)}`, "version: this release reads version 1 only"],
    [`${list(SLACK)}---\n${list(SLACK)}`, "several YAML documents"],
    [`${list(SLACK)}${list(SLACK)}`, "a key is repeated near line 3"],
    [`destinations:\n\t- { ${SLACK} }`, "near line 2; it has a tab in its indentation"],
    [list(SLACK).replace(":", ":\u00a0"), "it has a no-break space"],
    [list(`${SLACK}, selector: null`), "destinations.0.selector: it has no value"],
    [list(`${SLACK} "`).replace("}", ""), "invalid YAML near line"],
    [list(SLACK, SLACK), "destinations.1.name: an earlier one has it"],
    [
      list("name: ops, type: irc"),
      "destinations.0.type: give one of webhook, slack, teams, github, gitea, forgejo, gitlab",
    ],
    [list("name: ops, type: slack"), "destinations.0.url: it is missing"],
    [list("name: ops, type: slack, uri: https://chat.example/hunter2"), 'destinations.0: unknown key "uri"'],
    [list("name: ops, type: slack, url:https://chat.example/hunter2"), 'put a space after "url:"'],
    [list(`${SLACK}, hunter2hunter2`), "it has a value without a key"],
    [list("name: ops, type: slack, url: chat.example/hunter2"), "destinations.0.url: not an https:// address"],
    [list("name: ops, type: slack, url: http://chat.example/hunter2"), "plain http:// is for loopback and in-cluster"],
    [list("name: ops, type: slack, url: http://10.0.0.1/hunter2"), "plain http://"],
    [list("name: ops, type: slack, url: http://127.0.0.1.example/hunter2"), "plain http://"],
    [list(`${SLACK}, workspaces: []`), "destinations.0.workspaces: it is empty"],
    [list(`${SLACK}, selector: "a b"`), "destinations.0.selector: "],
    [list(`${SLACK}, selector: { team: shop }`), "destinations.0.selector: expected text"],
    [list(`${SLACK}, events: [done]`), "destinations.0.events.0: "],
    [list("name: a, type: webhook, url: https://a.example, secret: hunter2"), "destinations.0.secret.0: give whsec_"],
    [list(FORGE), "destinations.0.repositories: it is missing"],
    [list(`${FORGE}, repositories: "acme/*"`), "destinations.0.repositories.0: give a repository's address"],
    [list(`${FORGE}, repositories: "https://github.com/acme/"`), "destinations.0.repositories.0: give a repository's"],
    [list(`${FORGE}, repositories: "https://*/acme/shop"`), "destinations.0.repositories.0: "],
    [list(`${FORGE}, repositories: "http://git.example/a/*"`), "destinations.0.repositories: plain http://"],
    [list(`${FORGE}, repositories: ["https://a.example/*", "git@b.example:*"]`), "they are on several servers"],
    [list('name: a, type: github, repositories: "https://github.com/*"'), "destinations.0.token: give either"],
    [
      list('name: a, type: gitea, token: "$(TOKEN)", repositories: "https://a.example/*"'),
      "variables are not expanded",
    ],
    [
      list('name: a, type: github, repositories: "https://github.com/*", app: { id: 1, privateKey: hunter2 }'),
      "app.privateKey: not a private key",
    ],
    [list("name: a, type: eventbridge, bus: a b"), "destinations.0.bus: "],
  ])("%j", (source, cause) => {
    expect(() => namesIn(source)).toThrow(cause);
    expect(() => namesIn(source)).not.toThrow("hunter2");
  });
});

test("it is read as people write it", () => {
  const source = `---\n# Ours\nversion: 1\ndestinations:\n  - &ops\n    name: 2024\n    type: slack\n    url: |\n      https://chat.example/a\n    workspaces: fleet-default\n  - { <<: *ops, name: no }\n---\n`;
  expect(namesIn(source)).toEqual(["2024", "no"]);
  expect(namesIn("destinations: []")).toEqual([]);
});

test.each(["localhost:8080", "[::1]", "receiver", "receiver.tools.svc", "receiver.tools.svc.cluster.local"])(
  "plain HTTP will do for %s",
  (host) => expect(namesIn(list(`name: a, type: slack, url: "http://${host}/"`))).toEqual(["a"]),
);

test.each([
  ["https://github.com/acme/*", "https://api.github.com"],
  ["git@github.com:acme/*", "https://api.github.com"],
  ["https://acme.ghe.com/acme/*", "https://api.acme.ghe.com"],
  ["https://git.example:8443/acme/*", "https://git.example:8443/api/v3"],
])("the token for %s goes to %s", async (pattern, api) => {
  const exchange = vi.spyOn(http, "exchange").mockResolvedValue({ status: 201, headers: {}, body: "" });
  const to = destination({ type: "github", token: "t", repositories: pattern });
  await deliverTo(to, notice("live", { repo: pattern.replace("*", "shop") }));
  expect(exchange.mock.calls[0][0].url).toBe(`${api}/repos/acme/shop/statuses/${commit("new")}`);
  exchange.mockRestore();
});

describe("a running process", () => {
  const open = async (content) => {
    const [path, lines] = [scratchFile(content), []];
    const file = await DestinationsFile.open(path, (level, msg) => lines.push(`${level} ${msg}`));
    return { path, lines, file, names: async () => (await file.read()).destinations.map(({ name }) => name) };
  };

  test.each(["utf8", "utf16le"])("reads %s with a byte-order mark and CRLF", async (encoding) => {
    const { names } = await open(Buffer.from(`\ufeff${list(SLACK).replaceAll("\n", "\r\n")}`, encoding));
    expect(await names()).toEqual(["ops"]);
  });

  test("takes up a change, keeps the last good file, and says so once", async () => {
    const { path, lines, file, names } = await open(list(SLACK));
    writeFileSync(path, "");
    expect([await names(), await names(), file.trouble]).toEqual([
      ["ops"],
      ["ops"],
      expect.stringContaining("missing"),
    ]);
    writeFileSync(path, list(SLACK.replace("ops", "dev")));
    expect([await names(), file.trouble]).toEqual([["dev"], undefined]);
    expect(lines).toEqual([
      "info destinations loaded",
      "error keeping the earlier destinations",
      "info destinations loaded",
    ]);
  });
});

describe("the command", () => {
  const fileFor = (url) =>
    list(
      `name: hook, type: webhook, url: "${url}/ok", secret: ${SECRET}`,
      `name: ops, type: slack, url: "${url}/hunter2"`,
      `name: forge, type: gitlab, token: hunter2, repositories: "${url}/acme/*"`,
    );
  const start = () => serveService(({ url }) => [url === "/hunter2" ? 404 : 200]);

  test("says what each destination answered, and fails if any refused", async () => {
    const service = await start();
    expect(await cli(["notify", scratchFile(fileFor(service.url))])).toEqual({
      code: 1,
      stderr: "",
      stdout:
        "ok     hook (webhook): 200 OK\n" +
        "FAILED ops (slack): it answered 404 Not Found; the webhook or its channel no longer exists\n" +
        "ok     forge (gitlab): 200 OK; the credential works, and no status was posted\n",
    });
    expect(service.requests.find(({ url }) => url === "/ok").json.type).toBe("fleet-status.test");
  });

  test("reads standard input, and posts a status on the commit that it is given", async () => {
    const service = await start();
    const args = [
      "notify",
      "-",
      "--destination",
      "forge",
      "-o",
      "json",
      "--commit",
      `${service.url}/acme/shop/-/commit/${commit(1)}`,
    ];
    const { code, stdout } = await cli(args, { input: fileFor(service.url) });
    expect([code, JSON.parse(stdout)]).toEqual([
      0,
      { destinations: [{ name: "forge", type: "gitlab", ok: true, answer: "200 OK" }] },
    ]);
    expect(service.requests.filter(({ method }) => method === "POST")).toMatchObject([
      { json: { name: "fleet-status/test", state: "success" } },
    ]);
  });

  test("goes through the environment's proxy", async () => {
    const [service, proxy, tunnels] = [await start(), await serveService(), []];
    proxy.server.on("connect", ({ url }, socket) => {
      tunnels.push(url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      service.server.emit("connection", socket);
    });
    const input = list("name: ops, type: slack, url: http://chat.tools.svc/ok");
    expect(await cli(["notify", "-"], { input, env: { HTTP_PROXY: proxy.url } })).toMatchObject({ code: 0 });
    expect([tunnels, service.requests.length]).toEqual([["chat.tools.svc:80"], 1]);
  });

  test.each([
    [["/nonexistent"], "cannot read the destinations in /nonexistent (ENOENT)"],
    [["-", "--destination", "dev"], 'has no destination "dev"; it has ops'],
    [["-", "--commit", "main"], "--commit is not the address of a commit's page"],
  ])("refuses %j", async (args, cause) => {
    const input = list("name: ops, type: slack, url: http://127.0.0.1:1");
    expect(await cli(["notify", ...args], { input })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    });
  });
});

test("the manual's file is valid", () => {
  const [, source] = /```yaml\n(.+?)```/s.exec(readFileSync(`${ROOT}docs/notifications.md`, "utf8"));
  expect(namesIn(source)).toEqual(["ops", "on-call", "github", "gitlab", "gitea", "ci", "bus"]);
});
