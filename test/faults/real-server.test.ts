import { afterAll, beforeAll, expect, test } from "vitest";
import { until } from "../../infra/sandbox/until.ts";
import { startSandbox, transportTo } from "../support/control-plane.ts";
import { fleetController } from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { seeded } from "../support/random.ts";
import { runHistory } from "./history.ts";

/** Longer than the pacing of a small scope, and than the wait for Fleet with a pass behind it. */
const AT_REST_MS = 4000;
const SEEDS = Array.from({ length: Number(process.env.FAULT_REAL_HISTORIES ?? 4) }, (_, index) => index + 1);

let sandbox;
let repairs = 0;
beforeAll(async () => {
  sandbox = await startSandbox();
});
afterAll(() => sandbox?.stop());

async function settle(installation) {
  let last = { state: "", at: 0 };
  await until(
    "the installation to come to rest",
    async () => {
      const idle = await installation.isIdle();
      const state = `${installation.events.length} ${installation.writes.length}`;
      if (!idle || state !== last.state) last = { state, at: performance.now() };
      return performance.now() - last.at > AT_REST_MS;
    },
    300_000,
  );
}

test.each(SEEDS)("the promise holds on a real API server, seed %i", async (seed) => {
  const { writes } = await runHistory(seed, seed % 4 < 2 ? "bus" : "embedded", seeded(seed), {
    admin: sandbox.admin,
    transport: transportTo(sandbox),
    longMs: 500,
    restartsAt: (step) => seed % 2 === 1 && step === 25,
    restart: () => sandbox.restart(),
    settle,
    quiet: () => delay(1000),
  });
  repairs += writes;
  // One that names an unsafe Fleet would hold the next history's labels.
  await sandbox.admin
    .patch(fleetController("", `w${seed}`), { spec: fleetController("rancher/fleet:v0.16.1").spec })
    .catch(() => {});
});

// Real time decides a history too, and in some the played Fleet makes every repair before we do.
test("those histories needed repairs", () => {
  expect(repairs).toBeGreaterThan(0);
});
