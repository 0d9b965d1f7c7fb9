import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { zip } from "../support/tar.ts";
import { peakMiB } from "../support/usage.ts";
import { duration, during, eightAtATime, inTurns, report, timed } from "./measure.ts";
import { FUNCTION_ENV, handlerOf, SLICES, startFunctions } from "./product.ts";

export async function packages() {
  const imports = SLICES.map((slice) => () => timed([handlerOf(slice)], FUNCTION_ENV));
  const [bare, ...colds] = await inTurns(3, () => timed(["-e", ""]), ...imports);
  for (const [index, slice] of SLICES.entries()) {
    const folder = dirname(handlerOf(slice));
    const files = readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]);
    const kilobytes = Math.round((await zip(Object.fromEntries(files))).length / 1000);
    const figure = `${kilobytes} KB; cold import ${duration(colds[index].ms)}, bare Node ${duration(bare.ms)}`;
    report(`${slice}, zipped`, figure, "600 KB", kilobytes <= 600);
  }
}

/** What the functions' timeout and memory rest on. Every repo is spoiled first, since those are the costly patches. */
export async function sweeps(site) {
  await eightAtATime(site.repos, (repo) => site.admin.patchStatus(repo, { resourceCounts: { ready: 0 } }));
  await during(startFunctions(site.sandbox), async ({ invoke }) => {
    for (const slice of SLICES) {
      const startedAt = performance.now();
      const { reply, error, pid } = await invoke(slice, { version: 1, scope: {}, cause: { reason: "schedule" } });
      if (error) throw new Error(error);
      const [ms, mib] = [performance.now() - startedAt, peakMiB(pid)];
      const figure = `${duration(ms)}, ${mib} MiB, ${reply.totals.patched} patched`;
      report(`the ${slice} function's sweep`, figure, "its 300 s and 1,024 MB", ms < 300_000 && mib < 1024);
    }
  });
}
