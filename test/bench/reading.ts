import { createWriteStream, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { dump } from "js-yaml";
import { pack } from "tar-stream";
import { cliJson, EXECUTABLE } from "../support/cli.ts";
import { scratch } from "../support/loopback.ts";
import { FLEET_API } from "../support/objects.ts";
import { BARE, duration, inTurns, number, report, timed, times } from "./measure.ts";

/** Repairs the site, then times a backfill that finds nothing. */
export async function backfill(site, smaller) {
  await cliJson(["backfill", ...site.flags]);
  const [ours, bare] = await inTurns(
    3,
    () => timed([EXECUTABLE, "backfill", ...site.flags]),
    () => timed([BARE, "list", site.flags[1]]),
  );
  if (!smaller) return ours;
  const [ratio, growth] = [ours.ms / bare.ms, ours.ms / smaller.ms];
  report(
    `backfill with no drift at ${number(site.size)}`,
    `${duration(ours.ms)}; bare listing ${duration(bare.ms)}: ${times(ratio)}`,
    "1.5x",
    ratio <= 1.5,
  );
  report("  against a tenth of the objects", `${duration(smaller.ms)}: ${times(growth)}`, "12x", growth <= 12);
  report("  peak resident", `${ours.mib} MiB`, "250 MiB at 50,000", ours.mib <= 250);
  return ours;
}

async function* objectsOf({ sandbox }) {
  for (const plural of ["clustergroups", "clusters", "gitrepos", "bundles", "bundledeployments"]) {
    let token = "";
    do {
      const page = await sandbox.admin.request("GET", `/apis/${FLEET_API}/${plural}?limit=500&continue=${token}`);
      yield* page.items;
      token = page.metadata.continue;
    } while (token);
  }
}

const yaml = (value) => dump(value, { noRefs: true, seqNoIndent: true });

const FORMATS = {
  "fleet dump": async (objects, file) => {
    const archive = pack();
    const written = pipeline(archive, createGzip(), file);
    for await (const one of objects)
      archive.entry({ name: `${one.kind.toLowerCase()}s_${one.metadata.namespace}_${one.metadata.name}` }, yaml(one));
    archive.finalize();
    await written;
  },
  "kubectl -o yaml": (objects, file) =>
    pipeline(async function* () {
      yield "apiVersion: v1\nitems:\n";
      for await (const one of objects) yield yaml([one]);
      yield "kind: List\n";
    }, file),
  "kubectl -o json": (objects, file) =>
    pipeline(async function* () {
      let before = '{\n    "apiVersion": "v1",\n    "items": [\n';
      for await (const one of objects) {
        yield before + JSON.stringify(one, null, 4).replace(/^/gm, "        ");
        before = ",\n";
      }
      yield '\n    ],\n    "kind": "List"\n}\n';
    }, file),
};

export async function checkFiles(site, smaller) {
  const results = {};
  for (const [format, write] of Object.entries(FORMATS)) {
    const path = join(scratch(), "saved");
    await write(objectsOf(site), createWriteStream(path));
    const { ms, mib, stdout } = await timed([EXECUTABLE, "check", "-f", path, "-o", "json"]);
    if (JSON.parse(stdout).totals.checked < site.size) throw new Error(`check -f did not read all of the ${format}`);
    results[format] = ms;
    const growth = ms / smaller?.[format];
    const figure = `${Math.round(statSync(path).size / 2 ** 20)} MiB file, ${duration(ms)} (${times(growth)} that of a tenth), ${mib} MiB resident`;
    if (smaller)
      report(
        `check -f, ${format} of ${number(site.size)}`,
        figure,
        "linear, 500 MiB at 50,000",
        growth <= 12 && mib <= 500,
      );
    rmSync(path);
  }
  return results;
}
