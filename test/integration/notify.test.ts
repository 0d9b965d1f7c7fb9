import { renameSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { installCrds, RECORD_CRD } from "../../infra/sandbox/crds.ts";
import { startReceiver } from "../../infra/sandbox/receiver.ts";
import { registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { cli, daemon } from "../support/cli.ts";
import { audit, isWrite, startSandbox } from "../support/control-plane.ts";
import { startGitea } from "../support/gitea.ts";
import { scratchFile } from "../support/loopback.ts";
import { SECRET, serveService } from "../support/notifications.ts";
import * as make from "../support/objects.ts";
import { commit, playRepo, RECORD_TYPE, statusOf } from "../support/records.ts";
import { metric } from "../support/telemetry.ts";

// The built `run` on a real API server, with real destinations on loopback.

const [A, B, C] = ["a", "b", "c"].map(commit);
const running = [];
let sandbox;
let admin;
beforeAll(async () => {
  sandbox = await startSandbox();
  ({ admin } = sandbox);
  await installCrds(admin, [RECORD_CRD]);
});
afterAll(async () => {
  await Promise.all(running.map((one) => one.stop("SIGKILL")));
  await sandbox?.stop();
});

/** A workspace with one GitRepo that is live. */
async function site(workspace, first = A) {
  const namespaces = [workspace, make.clusterNamespace(workspace, "oslo")].map((name) => make.namespace(name));
  await admin.create(...namespaces, registeredCluster(workspace, "oslo"));
  const play = (repo) => playRepo(admin, { workspace, repo, commit: first, clusters: ["oslo"] });
  const shop = play("shop");
  await shop.create();
  const file = scratchFile("");
  return {
    ...shop,
    play,
    file,
    /** As Kubernetes updates a mounted Secret: all at once. */
    configure(...destinations) {
      writeFileSync(`${file}.next`, JSON.stringify({ destinations }));
      renameSync(`${file}.next`, file);
    },
    async run(...flags) {
      running.push(await daemon(["run", "--kubeconfig", sandbox.kubeconfig(), "-n", workspace, ...flags]));
      return running.at(-1);
    },
    /** Until the record shows that revision live, and that nothing is owed. */
    settled: (revision) =>
      until("nothing to be owed", async () => {
        const status = await statusOf(admin, shop.repo);
        return status?.liveRevision === revision && status.notified?.sequence === status.transitions.at(-1).sequence;
      }),
  };
}

const story = (receiver) =>
  receiver.received.map(
    ({ type, subject, rollback }) => `${type.split(".").at(-1)} ${subject[0]}${rollback ? " again" : ""}`,
  );
const heard = (receiver, type, revision) =>
  receiver.heard((one) => one.type.endsWith(type) && one.subject === revision);

test("two replicas tell each event once, with no backlog at a first start or a restart, and a rollback is told", async () => {
  const [shop, receiver] = await Promise.all([site("replicas"), startReceiver()]);
  const before = await shop.run();
  await until("a record", () => statusOf(admin, shop.repo));
  await shop.rollOut(B);
  await until("its rollout", async () => (await statusOf(admin, shop.repo)).liveRevision === B);
  await before.stop();

  shop.configure(receiver.destination);
  const replicas = await Promise.all([shop.run("--notify", shop.file), shop.run("--notify", shop.file)]);
  await shop.want(C);
  await heard(receiver, "started", C);
  await shop.stage(C);
  await shop.apply(C);
  await shop.settled(C);
  for (const replica of replicas) expect((await replica.stop()).code).toBe(0);

  const requests = audit(sandbox);
  await shop.run("--notify", shop.file, "--slice", "rollout-record");
  expect(requests().filter(isWrite)).toEqual([]);
  await shop.rollOut(B);
  await shop.settled(B);
  expect(story(receiver)).toEqual(["started c", "live c", "started b again", "live b again"]);
});

test("a source that is already live when we first see it is no news, and its next commit is", async () => {
  const [shop, receiver] = await Promise.all([site("fresh"), startReceiver()]);
  shop.configure(receiver.destination);
  const first = await shop.run("--notify", shop.file);
  await shop.settled(A);
  await first.stop();
  const api = shop.play("api");
  await api.create();
  await shop.run("--notify", shop.file);
  await until("its record", async () => (await statusOf(admin, api.repo))?.liveRevision === A);
  await api.rollOut(B);
  await heard(receiver, "live", B);
  expect(story(receiver)).toEqual(["started b", "live b"]);
});

test("a destination that refuses holds up no other, shows without its secrets, and catches up once its secret is mended", async () => {
  const [shop, well, mended, late] = await Promise.all([
    site("refusing"),
    ...["well", "ops", "late"].map((name) => startReceiver(name)),
  ]);
  const echo = await serveService((request) => [403, {}, JSON.stringify(request)]);
  shop.configure({ ...mended.destination, url: `${echo.url}/hunter2`, secret: SECRET }, well.destination);
  const run = await shop.run("--notify", shop.file, "--dry-run", "--records");
  await shop.settled(A);
  await shop.rollOut(B);
  await heard(well, "live", B);
  await until("the refusal", () => run.logs("notification failed")[0]);
  expect(run.logs("notification failed")[0]).toMatchObject({ destination: "ops", reason: "it answered 403 Forbidden" });
  const metrics = await run.metrics();
  expect(metric(metrics, 'notifications_owed{destination="ops"}')).toBe(1);
  expect(metric(metrics, 'notifications_oldest_owed_seconds{destination="ops"}')).toBeGreaterThan(0);
  expect(metric(metrics, 'notifications_total{destination="ops",outcome="failed"}')).toBeGreaterThan(0);
  expect(metric(metrics, 'notifications_total{destination="ops",outcome="dropped"}')).toBe(0);
  expect((await run.get("/readyz")).status).toBe(200);
  expect([run.stderr, metrics, JSON.stringify(await admin.list(RECORD_TYPE))].join()).not.toMatch(/hunter2|whsec_/);

  writeFileSync(shop.file, "destinations: [hunter2");
  await until("the mistake", async () => metric(await run.metrics(), "destinations_valid") === 0);
  shop.configure(mended.destination, well.destination, late.destination);
  await shop.rollOut(C);
  await shop.settled(C);
  expect(story(well)).toEqual(["started b", "live b", "started c", "live c"]);
  expect([story(mended), story(late)]).toEqual([story(well), ["started c", "live c"]]);
  expect(run.stderr).not.toContain("hunter2");
});

test("a workspace under a change freeze is named, and holds up no other", async () => {
  const [frozen, free, receiver] = await Promise.all([site("frozen"), site("free"), startReceiver()]);
  const down = await serveService(() => [503]);
  free.configure({ ...receiver.destination, url: down.url, workspaces: ["frozen", "free"] });
  const run = await daemon([
    "run",
    "--kubeconfig",
    sandbox.kubeconfig(),
    "--slice",
    "rollout-record",
    "--slice",
    "notify",
    "--notify",
    free.file,
  ]);
  running.push(run);
  await Promise.all([frozen.settled(A), free.settled(A)]);
  await frozen.want(B);
  await until("a failure", () => run.logs("notification failed")[0]);

  const policy = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: "freeze" } };
  const rule = { apiGroups: ["*"], apiVersions: ["*"], operations: ["UPDATE"], resources: ["fleetrollouts"] };
  const validations = [{ expression: "request.namespace != 'frozen'" }];
  await admin.create(
    {
      ...policy,
      kind: "ValidatingAdmissionPolicy",
      spec: { matchConstraints: { resourceRules: [rule] }, validations },
    },
    {
      ...policy,
      kind: "ValidatingAdmissionPolicyBinding",
      spec: { policyName: "freeze", validationActions: ["Deny"] },
    },
  );
  expect(await until("the refusal", () => run.logs("notifications wait for a record")[0])).toMatchObject({
    namespace: "frozen",
    name: "gitrepo-shop",
    reason: expect.stringContaining('the admission rule "freeze"'),
  });
  free.configure({ ...receiver.destination, workspaces: ["frozen", "free"] });
  await free.rollOut(C);
  await free.settled(C);
  expect([story(receiver).at(-1), (await run.get("/readyz")).status]).toEqual(["live c", 200]);
  await run.stop();
});

test("a pod that is told to stop finishes what it has claimed, so an upgrade repeats nothing", async () => {
  const shop = await site("upgraded");
  const answers = [];
  const slow = await serveService(() => new Promise((answer) => answers.push(answer)));
  shop.configure({ name: "slow", type: "webhook", url: slow.url, secret: SECRET, events: "live" });
  const run = await shop.run("--notify", shop.file);
  await shop.settled(A);
  await shop.rollOut(B);
  await until("the request", () => answers[0]);
  const stopped = run.stop();
  answers[0]([200]);
  expect((await stopped).code).toBe(0);
  await shop.settled(B);
});

test("a pushed commit goes pending and then green on a real Gitea", async ({ onTestFinished }) => {
  const gitea = await startGitea();
  onTestFinished(() => gitea.stop());
  const repository = await gitea.createRepository("shop");
  const [first, second] = [await repository.push({ a: "1" }), await repository.push({ a: "2" })];
  const shop = await site("pushed", first);
  await admin.patch(shop.repo, { spec: { repo: repository.url } });
  await admin.patchStatus(shop.repo, { observedGeneration: 2 });
  shop.configure(gitea.destination);
  await shop.run("--notify", shop.file);
  await shop.settled(first);

  await shop.want(second);
  await until("pending", async () => (await repository.statuses(second)).length > 0);
  await shop.stage(second);
  await shop.apply(second);
  await shop.settled(second);
  const context = "fleet-status/pushed/shop";
  expect([await repository.statuses(first), await repository.statuses(second)]).toEqual([
    [],
    [
      { context, state: "pending", description: "rolling out" },
      { context, state: "success", description: "live on 1 of 1" },
    ],
  ]);
});

test.each([
  [["run", "--notify", scratchFile("destinations: [{ name: a, type: slack }]")], "destinations.0.url: it is missing"],
  [["run", "--slice", "notify"], "the slice notify needs --notify FILE"],
  [["backfill", "--slice", "notify"], "a slice of `run` and `forward` only"],
])("%j is refused at the start", async (args, cause) => {
  expect(await cli([...args, "--kubeconfig", sandbox.kubeconfig()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(cause),
  });
});
