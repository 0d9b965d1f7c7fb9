import { closeSync, ftruncateSync, openSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { dump } from "js-yaml";
import { beforeAll, describe, expect, test } from "vitest";
import { groupBy } from "../../functions/lib/collections.ts";
import { CASES } from "../support/cases.ts";
import { cli, cliJson } from "../support/cli.ts";
import { scratch, scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { tgz } from "../support/tar.ts";

const { objects, path: cleanPath } = CASES[1];
const yaml = (value) => dump(value, { noRefs: true, seqNoIndent: true });
const list = (items) => ({ apiVersion: "v1", items, kind: "List" });
const stream = objects.map(yaml).join("---\n");
const ofKind = (kind) => objects.filter((object) => object.kind === kind);
const dumpEntries = {
  ...Object.fromEntries(
    objects.map((one) => [
      `${one.kind.toLowerCase()}s_${one.metadata.namespace ?? ""}_${one.metadata.name}`,
      yaml(one),
    ]),
  ),
  secrets_ws02_key: "{ not to be read",
  events_ws02: "{ not to be read",
  metrics_ws02_svc: "{ not to be read",
  contents__s1: "{ not to be read",
};
/** Enough other objects that a YAML list is parsed in several batches. */
const padding = Array.from({ length: 3000 }, (_, index) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: `padding-${index}` },
  data: { text: `- looks: like an item\nitems:\n---\n${"x".repeat(400)}\n` },
}));
const padded = objects.flatMap((object, index) => [...padding.slice(index * 100, index * 100 + 100), object]);
const typedLists = [...groupBy(objects, ({ kind }) => kind)].map(([kind, items]) => ({
  apiVersion: items[0].apiVersion,
  items: items.map(({ kind: _kind, apiVersion: _apiVersion, ...item }) => item),
  kind: `${kind}List`,
}));
const rancherClusters = ["management.cattle.io/v3", "provisioning.cattle.io/v1"].map((apiVersion) => ({
  ...make.fleetObject("Cluster", "ws02", "not-fleets"),
  apiVersion,
}));

let clean;
beforeAll(async () => {
  clean = await cliJson(["check", "-f", cleanPath]);
  expect(clean.totals.drifted).toBeGreaterThan(0);
});

describe("gives the same result as the clean file", () => {
  test.each(
    Object.entries({
      "kubectl's YAML": yaml(list(objects)),
      "kubectl's JSON": JSON.stringify(list(objects), null, 4),
      "a long YAML list": yaml(list(padded)),
      "a long YAML list with indented items and CRLF": dump(list(padded), { noRefs: true }).replaceAll("\n", "\r\n"),
      "a long JSON list on one line": JSON.stringify(list(padded)),
      "a YAML stream": stream,
      "a stream with comments and empty documents": `# saved\n%YAML 1.2\n---\n---\n# nothing\n--- # first\n${stream}...\n---\n`,
      "a stream of JSON documents": objects.map((one) => JSON.stringify(one)).join("\n---\n"),
      "JSON lines": objects.map((one) => JSON.stringify(one)).join("\n"),
      "a JSON array": JSON.stringify(objects, null, 2),
      "YAML in flow style": dump(list(objects), { flowLevel: 0, noRefs: true }),
      "YAML with aliases": dump(list([...objects, ...objects])),
      "typed JSON lists whose items have no kind": typedLists.map((one) => JSON.stringify(one)).join(""),
      "typed YAML lists whose items have no kind": typedLists.map(yaml).join("---\n"),
      "a list of lists": JSON.stringify(list(typedLists)),
      "a byte-order mark and CRLF": `\uFEFF${stream.replaceAll("\n", "\r\n")}`,
      "JSON with a byte-order mark": `\uFEFF${JSON.stringify(list(objects))}`,
      "UTF-16, as PowerShell redirects": Buffer.from(`\uFEFF${stream}`, "utf16le"),
      gzip: gzipSync(stream),
      "Rancher's other kinds called Cluster": yaml(list([...objects, ...rancherClusters])),
      "every object twice": `${stream}---\n${stream}`,
    }),
  )("%s", async (_, content) => {
    expect(await cliJson(["check", "-f", scratchFile(content)])).toEqual(clean);
  });

  test("standard input, beside a file", async () => {
    const others = objects.filter(({ kind }) => kind !== "Cluster");
    expect(
      await cliJson(["check", "-f", "-", "-f", scratchFile(yaml(list(others)))], {
        input: yaml(list(ofKind("Cluster"))),
      }),
    ).toEqual(clean);
  });

  test("a fleet dump: as a file, on standard input, and unpacked", async () => {
    const archive = await tgz(dumpEntries);
    expect(await cliJson(["check", "-f", scratchFile(archive, "dump.tgz")])).toEqual(clean);
    expect(await cliJson(["check", "-f", "-"], { input: archive })).toEqual(clean);
    expect(await cliJson(["check", "-f", scratch(dumpEntries)])).toEqual(clean);
  });

  test("a folder with subfolders and other files", async () => {
    const folder = scratch({
      "a/b/all.YAML": stream,
      "notes.md": "{ no",
      README: "Saved on Monday.",
      ".DS_Store": "\0",
      ".git/HEAD": "{ no",
    });
    expect(await cliJson(["check", "-f", folder])).toEqual(clean);
  });
});

test("a dump's entry for an object with a dot in its name is read", async () => {
  const repo = make.gitRepo("ws02", "shop.example");
  const { results } = await cliJson([
    "check",
    "-f",
    scratch({ ...dumpEntries, "gitrepos_ws02_shop.example": yaml(repo) }),
  ]);
  expect(results.map(({ name }) => name)).toContain("shop.example");
});

test("of an object given twice, the newer counts in either order", async () => {
  const group = make.fleetObject("ClusterGroup", "w", "g", { spec: { selector: { matchLabels: { env: "prod" } } } });
  const cluster = (resourceVersion, env) =>
    make.changed(make.fleetObject("Cluster", "w", "c", { labels: { env } }), { metadata: { resourceVersion } });
  const versions = [cluster("9", "dev"), cluster("10", "prod")];
  for (const order of [versions, versions.toReversed()]) {
    const { results } = await cliJson(["check", "-f", "-"], { input: JSON.stringify([group, ...order]) });
    expect(results[0].changes[0]).toEqual({ path: ["status", "clusterCount"], from: null, to: 1 });
  }
});

test("a slice whose kind is not in the input is skipped, never drifted", async () => {
  const input = JSON.stringify(objects.filter(({ kind }) => kind !== "BundleDeployment"));
  const { results, skipped } = await cliJson(["check", "-f", "-"], { input });
  expect(new Set(results.map(({ slice }) => slice))).toEqual(new Set(["group-count"]));
  expect(skipped).toContainEqual({
    slice: "per-cluster-counts",
    reason: "the input holds no BundleDeployment of fleet.cattle.io",
  });
});

test("-n keeps to one workspace, wherever its deployments are", async () => {
  expect(await cliJson(["check", "-f", cleanPath, "-n", "ws02-b"])).toMatchObject({ code: 0, totals: { checked: 1 } });
});

describe("exits 2 with one line that names the cause", () => {
  const laughs = Array.from(
    { length: 12 },
    (_, level) => `a${level + 1}: &a${level + 1} [${Array(9).fill(`*a${level}`)}]`,
  ).join("\n");
  const long = yaml(list(padded));
  test.each([
    ["nothing to check", yaml(list(ofKind("GitRepo"))), "nothing can be checked"],
    ["an empty file", "", "nothing can be checked"],
    ["broken YAML", "a: 1\n---\nkind: x\npassword: hunter2\n  b: [\n", "input, line 5: invalid YAML"],
    [
      "broken YAML late in a long list",
      long.replace(/kind: List\n$/, "- a: b: c\nkind: List\n"),
      `line ${long.split("\n").length - 1}: invalid YAML`,
    ],
    ["broken JSON", '{\n"a": 1,\n"password": hunter2\n}', "input, line 3: invalid JSON"],
    ["JSON that is cut short", JSON.stringify(list(objects)).slice(0, 5000), "line 1: the JSON is cut short"],
    ["YAML that is cut short", yaml(list(objects)).replace("kind: List\n", ""), "the file is cut short"],
    ["gzip that is cut short", gzipSync(stream).subarray(0, 600), "the archive is cut short"],
    ["kubectl's table", "NAME   READY\nweb    3/3\n", "save them with -o yaml or -o json"],
    [
      "an object with no name",
      yaml(list([{ ...ofKind("Cluster")[0], metadata: {} }])),
      "item 1: a Cluster is malformed: metadata.name",
    ],
    [
      "a label that YAML reads as a number",
      stream.replace("commit: v1.0.0", "commit: 1.10"),
      "metadata.labels: expected a map of strings",
    ],
    ["deep JSON", "[".repeat(1_000_000), "nesting is over the limit of 100"],
    ["deep YAML", `a: ${"[".repeat(1_000_000)}`, "(100)"],
    ["aliases that explode", `a0: &a0 x\n${laughs}`, "aliases expand to over"],
    ["an endless object", gzipSync(`a: ${"x".repeat(20_000_000)}`), "one object is over the limit of 16 MiB"],
  ])("%s", async (_, content, message) => {
    const { code, stdout, stderr } = await cli(["check", "-f", scratchFile(content)]);
    expect({ code, stdout, lines: stderr.split("\n").length }).toEqual({ code: 2, stdout: "", lines: 2 });
    expect(stderr).toContain(message);
    expect(stderr).not.toContain("hunter2");
  });

  test("a broken entry of an archive", async () => {
    const path = scratchFile(await tgz({ ...dumpEntries, clusters_ws02_x: "a: b: c" }), "dump.tgz");
    expect(await cli(["check", "-f", path])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("dump.tgz: clusters_ws02_x, line 1:"),
    });
  });

  test("a dump that is cut short", async () => {
    const archive = await tgz(dumpEntries);
    const path = scratchFile(archive.subarray(0, archive.length - 200), "dump.tgz");
    expect(await cli(["check", "-f", path])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/dump.tgz: .*cut short/),
    });
  });

  test("a missing file", async () => {
    expect(await cli(["check", "-f", "missing.yaml"])).toMatchObject({
      code: 2,
      stderr: "error: missing.yaml: no such file or folder\n",
    });
  });

  test("a file over the size limit, without reading it", async () => {
    const path = scratchFile("");
    const descriptor = openSync(path, "w");
    ftruncateSync(descriptor, 5 * 2 ** 30);
    closeSync(descriptor);
    expect(await cli(["check", "-f", path])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("over the limit of 4 GiB"),
    });
  });
});
