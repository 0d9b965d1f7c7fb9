import { expect, test, vi } from "vitest";
import { rolloutRecord } from "../../functions/rollout-record/slice.ts";
import { registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { delay } from "../support/paused-clock.ts";
import { commit, playRepo, RECORD_TYPE, statusOf } from "../support/records.ts";
import { MODES } from "./installation.ts";
import { scenario } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const MINUTE = 60_000;
const [A, B] = [1, 2].map(commit);

async function recording(admin, installation, count) {
  await admin.create(registeredCluster("w", "c"));
  const repos = Array.from({ length: count }, (_, index) =>
    playRepo(admin, { workspace: "w", repo: `r${index}`, commit: A, clusters: ["c"] }),
  );
  for (const repo of repos) await repo.create();
  await installation.startProcess({ slices: [rolloutRecord] });
  await delay(MINUTE);
  return repos;
}

test.each(MODES)("%s: a commit to many sources is read in bulk, and each rollout keeps its times", (mode) =>
  scenario(mode, async (admin, installation, server) => {
    const repos = await recording(admin, installation, 200);
    server.requests.length = 0;
    for (const repo of repos) await repo.want(B);
    await delay(5000);
    for (const repo of repos) await repo.rollOut(B);
    await delay(20_000);

    const entries = (await admin.list(RECORD_TYPE)).map(({ status }) => status.history[0]);
    const tookMs = entries.map(({ wantedAt, endedAt }) => Date.parse(endedAt) - Date.parse(wantedAt));
    expect(new Set(entries.map(({ revision, outcome }) => `${revision} ${outcome}`))).toEqual(new Set([`${B} live`]));
    expect(tookMs.filter((ms) => !(Math.abs(ms - 5000) < 1000))).toEqual([]);
    const searches = server.requests.filter((path) => /(bundles|jobs)\?(?!.*continue=)/.test(path));
    expect(searches.length).toBeLessThan(20);
  }),
);

test("functions that overlap on many sources make no list for each", () =>
  scenario("bus", async (admin, installation, server) => {
    const repos = await recording(admin, installation, 200);
    installation.faults.strikes = (fault) => fault === "duplicate event";
    server.requests.length = 0;
    for (const repo of repos) await repo.rollOut(B);
    await delay(MINUTE);

    const live = (await admin.list(RECORD_TYPE)).map(({ status }) => status.liveRevision);
    expect(live).toEqual(repos.map(() => B));
    const lists = (plural) => server.requests.filter((path) => path.match(`/${plural}\\?(?!.*continue=)`)).length;
    expect(lists("bundles")).toBeLessThan(30);
    expect(lists("bundledeployments")).toBeLessThan(50);
  }));

test("however slow the functions are, at most 32 of them keep records at once", () =>
  scenario("bus", async (admin, installation) => {
    const repos = await recording(admin, installation, 200);
    installation.functionMs = 4 * MINUTE;
    for (const repo of repos) await Promise.all([repo.rollOut(B), delay(1000)]);
    await delay(30 * MINUTE);
    expect(installation.mostInvocations).toSatisfy((most) => most > 16 && most <= 32);
    const live = (await admin.list(RECORD_TYPE)).map(({ status }) => status.liveRevision);
    expect(live).toEqual(repos.map(() => B));
  }));

test.each(MODES)(
  "%s: a record that may not be written is tried at growing gaps, shows as drift, and is mended after",
  (mode) =>
    scenario(mode, async (admin, installation) => {
      const [shop] = await recording(admin, installation, 1);
      let refused = 0;
      for (const transport of installation.transports)
        transport.refuses = ({ method }) => method === "PATCH" && ++refused && 403;
      await shop.rollOut(B);
      await delay(30 * MINUTE);
      expect(refused).toBeLessThan(30);
      expect(await installation.metric("drifted_targets")).toBe(1);
      const [{ service }] = installation.processes.map(({ running }) => running);
      // The forwarder cannot see why a function has not written.
      expect(service.trouble).toBe(mode === "bus" ? undefined : "repairs keep failing (rollout-record)");
      if (mode === "embedded") expect(await installation.metric("pending_scopes")).toBe(1);

      for (const transport of installation.transports) transport.refuses = () => undefined;
      await delay(35 * MINUTE);
      expect((await statusOf(admin, shop.repo)).liveRevision).toBe(B);
      expect([await installation.metric("drifted_targets"), service.trouble]).toEqual([0, undefined]);
    }),
);

test.each(MODES)(
  "%s: an error with no time of its own fails when its grace ends, though nothing changes then",
  (mode) =>
    scenario(mode, async (admin, installation) => {
      const [shop] = await recording(admin, installation, 1);
      await shop.want(B);
      await shop.stage(B);
      await admin.patchStatus(shop.deployments[0], {
        conditions: [{ type: "Deployed", status: "False", message: "no" }],
      });
      await delay(55_000);
      expect(await statusOf(admin, shop.repo)).toMatchObject({ verdict: "progressing", state: "progressing" });
      await delay(7000);
      expect(await statusOf(admin, shop.repo)).toMatchObject({ verdict: "failed", state: "failed" });
      const { length } = installation.writes;
      await delay(30 * MINUTE);
      expect(installation.writes).toHaveLength(length);
    }),
);

test.each(MODES)("%s: a live revision that stays broken is degraded after a minute, and then recovers", (mode) =>
  scenario(mode, async (admin, installation) => {
    const [shop] = await recording(admin, installation, 1);
    const told = async () => (await statusOf(admin, shop.repo)).transitions.map(({ type }) => type);
    await shop.apply(A, { ready: false });
    await delay(50_000);
    expect([(await statusOf(admin, shop.repo)).liveRevision, await told()]).toEqual([undefined, ["live"]]);
    await delay(25_000);
    expect(await told()).toEqual(["live", "degraded"]);
    await shop.apply(A);
    await delay(1000);
    expect(await told()).toEqual(["live", "degraded", "recovered"]);
  }),
);
