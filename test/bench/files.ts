import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { dump } from "js-yaml";
import { pack } from "tar-stream";
import { EXECUTABLE, succeed } from "../support/cli.ts";
import { scratch } from "../support/loopback.ts";
import { FLEET_API } from "../support/objects.ts";
import { duration, inTurns, msOf, number, report, reportRatio, skip, timed } from "./measure.ts";

const FORMATS = ["a fleet dump", "kubectl's YAML", "kubectl's JSON"];

async function* objectsOf({ admin }) {
  for (const plural of ["clustergroups", "clusters", "gitrepos", "bundles", "bundledeployments"]) {
    let token = "";
    do {
      const page = await admin.request("GET", `/apis/${FLEET_API}/${plural}?limit=500&continue=${token}`);
      yield* page.items;
      token = page.metadata.continue;
    } while (token);
  }
}

/** All formats from one listing. */
async function save(site, folder) {
  const files = FORMATS.map((format) => createWriteStream(join(folder, format)));
  const [dumpFile, yamlFile, jsonFile] = files;
  const write = (file, text) => file.write(text) || once(file, "drain");
  const archive = pack();
  archive.pipe(createGzip()).pipe(dumpFile);
  yamlFile.write("apiVersion: v1\nitems:\n");
  let before = '{\n    "apiVersion": "v1",\n    "items": [\n';
  for await (const one of objectsOf(site)) {
    const yaml = dump(one, { noRefs: true, seqNoIndent: true });
    archive.entry({ name: `${one.kind.toLowerCase()}s_${one.metadata.namespace}_${one.metadata.name}` }, yaml);
    await write(yamlFile, `- ${yaml.replace(/\n(?=.)/g, "\n  ")}`);
    await write(jsonFile, before + JSON.stringify(one, null, 4).replace(/^/gm, "        "));
    before = ",\n";
  }
  archive.finalize();
  yamlFile.end("kind: List\n");
  jsonFile.end('\n    ],\n    "kind": "List"\n}\n');
  await Promise.all(files.map((file) => finished(file)));
}

/** jq holds the whole list in memory, and we must not. */
async function showAgainstJq(path, site) {
  const what = "`show -f` on kubectl's JSON, against `jq '.items|length'`";
  if (spawnSync("jq", ["--version"]).error) return skip(what, "jq is not installed");
  const [ours, jq] = await inTurns(
    3,
    () => timed([EXECUTABLE, "show", "-f", path, "-o", "json"]),
    async () => ({ ms: await msOf(() => succeed("jq", [".items|length", path])) }),
  );
  const live = JSON.parse(ours.stdout).items.filter(({ kind, verdict }) => kind === "GitRepo" && verdict === "live");
  if (live.length < site.repos.length) throw new Error("show -f did not find every repo live");
  reportRatio(what, `${duration(ours.ms)} in ${ours.mib} MiB against ${duration(jq.ms)}`, ours.ms, jq.ms, 2);
}

export async function checkFiles(site) {
  const folder = scratch();
  await save(site, folder);
  await showAgainstJq(join(folder, FORMATS.at(-1)), site);
  for (const format of FORMATS) {
    const path = join(folder, format);
    const { ms, mib, stdout } = await timed([EXECUTABLE, "check", "-f", path, "-o", "json"]);
    if (JSON.parse(stdout).totals.checked < site.size) throw new Error(`check -f did not read all of ${format}`);
    const rate = `${number(Math.round((1000 * site.size) / ms))} deployments a second`;
    const what = `\`check -f\`, ${format} of ${Math.round(statSync(path).size / 2 ** 20)} MiB`;
    report(what, `${duration(ms)}, ${rate}, ${mib} MiB`, "500 MiB at 50,000", mib <= 500);
    rmSync(path);
  }
}
