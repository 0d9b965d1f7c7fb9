import { KubeClient } from "../../functions/lib/kube/client.ts";
import { delay } from "../support/paused-clock.ts";
import { reconcileOn, slicesNamed } from "../support/reconcile.ts";
import { workspaceChanges } from "./changes.ts";
import { Faults } from "./faults.ts";
import { Installation } from "./installation.ts";

const STEPS = 40;

/** Where a failure of the promise is reported, so that tests of the suite itself can tell it from a crash. */
export class BrokenPromise extends Error {
  constructor(history, what, detail) {
    super(`${history}: ${what}: ${JSON.stringify(detail)}`);
    this.what = what;
  }
}

/**
 * Drives one random history, stops the faults, and checks the promise. The `world` is a server:
 * its `admin`, `transport` and `restart`, its longest delay `longMs`, and how to `settle` and stay `quiet` on it.
 * One that keeps its whole past can also look for a `laggingOverwrite`.
 */
export async function runHistory(seed, mode, random, world) {
  const faults = new Faults(random, world.longMs);
  const installation = new Installation(world.transport, faults, mode);
  const client = new KubeClient(world.transport);
  const slices = slicesNamed("group-count", "per-cluster-counts", "cluster-counts");
  const playFleet = () => reconcileOn(client, { write: true, slices, scope: { namespace: `w${seed}` } });
  const { arrange, change } = workspaceChanges(world.admin, `w${seed}`, random);
  const fail = (what, detail) => {
    throw new BrokenPromise(`seed ${seed}, ${mode} (${[...faults.struck].join(", ")})`, what, detail);
  };

  await arrange();
  void installation.startProcess();
  try {
    for (let step = 0; step < STEPS; step++) {
      await change();
      // Fleet often puts a value right before our watches have seen why it was wrong.
      if (random.chance(0.25)) await playFleet();
      if (world.restartsAt(step)) await world.restart();
      if (installation.processes.length < 2 && faults.strikes("second forwarder")) void installation.startProcess();
      if (installation.processes.length > 0 && faults.strikes("killed forwarder")) void installation.killProcess();
      else if (installation.processes.length === 0 && random.chance(0.3)) void installation.startProcess();
      if (random.chance(0.6)) await delay(faults.someMs() / 4);
    }
    faults.stop();
    if (installation.processes.length === 0) void installation.startProcess();
    await world.settle(installation);

    const activity = async () => ({
      events: installation.events.length,
      writes: installation.writes.length,
    });
    const settled = await activity();
    // It may write, so a drifted target would come back as patched.
    const { results } = await reconcileOn(client, { write: true });
    const wrong = results.filter(({ outcome }) => outcome !== "held");
    if (wrong.length > 0) fail("a target differs from a fresh computation", wrong[0]);

    await world.quiet();
    const later = await activity();
    if (later.events !== settled.events || later.writes !== settled.writes)
      fail("it does not come to rest", { settled, later });

    const trespass = installation.writes.find(({ trespasses }) => trespasses.length > 0);
    if (trespass) fail("a write left its slice", trespass);
    const overwrite = world.laggingOverwrite?.(installation.writes);
    if (overwrite) fail("a lagging input overwrote a right value", overwrite);
    return { struck: faults.struck, writes: installation.writes.length };
  } finally {
    await installation.stop();
  }
}
