import { vi } from "vitest";
import { delay, pauseClock, simulate } from "../support/paused-clock.ts";
import { seeded } from "../support/random.ts";
import { Faults } from "./faults.ts";
import { runHistory } from "./history.ts";
import { Installation } from "./installation.ts";
import { laggingOverwrite } from "./overwrites.ts";
import { SimulatedServer } from "./simulated-server.ts";

const MINUTE = 60_000;

/** Runs a script on a paused clock and a simulated server. The product's own jitter follows the seed too. */
export async function simulation(seed, script) {
  const systemRandom = Math.random;
  const random = seeded(seed);
  Math.random = random.next;
  pauseClock();
  try {
    return await simulate(script(new SimulatedServer(random), random));
  } finally {
    vi.useRealTimers();
    Math.random = systemRandom;
  }
}

export function simulatedHistory(seed, mode) {
  return simulation(seed, (server, random) =>
    runHistory(seed, mode, random, {
      admin: server.admin,
      transport: server,
      longMs: 30_000,
      restartsAt: () => random.chance(0.005),
      restart: () => server.restart(),
      // Longer than a silent watch, then the longest back-off, then the brake's longest gap.
      settle: () => delay(25 * MINUTE),
      quiet: () => delay(10 * MINUTE),
      laggingOverwrite: (writes) => laggingOverwrite(server, writes),
    }),
  );
}

/** A scripted history with no random faults. The script starts the forwarder when it has set its scene. */
export function scenario(mode, script, faults = []) {
  return simulation(0, async (server, random) => {
    const installation = new Installation(server, new Faults(random, 1000, faults), mode);
    try {
      return await script(server.admin, installation, server);
    } finally {
      await installation.stop();
    }
  });
}
