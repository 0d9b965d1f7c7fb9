import { closeSync, ftruncateSync, openSync, symlinkSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { dump } from "js-yaml";
import { beforeAll, describe, expect, test } from "vitest";
import { groupBy } from "../../functions/lib/collections.ts";
import { readDocuments } from "../../infra/saved/documents.ts";
import { readSavedObjects } from "../../infra/saved/read.ts";
import { CASES } from "../support/cases.ts";
import { cli, cliJson } from "../support/cli.ts";
import fc from "../support/fast-check.ts";
import { scratch, scratchFile } from "../support/loopback.ts";
import * as make from "../support/objects.ts";
import { tgz, zip } from "../support/tar.ts";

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

const lines = (values) => values.map((one) => JSON.stringify(one)).join("\n");
const thirds = (items) => [0, 1, 2].map((n) => items.slice((n * items.length) / 3, ((n + 1) * items.length) / 3));
const deployments = ofKind("BundleDeployment");
const butDeployments = list(objects.filter(({ kind }) => kind !== "BundleDeployment"));

/** As the API server pages. It counts what remains only for a list without a selector. */
const pagesOf = (items, { counted = true, resourceVersion = "900" } = {}) =>
  thirds(items).map((page, index, all) => {
    const remaining = all.slice(index + 1).flat().length;
    const more = { continue: `token-${index}`, remainingItemCount: counted ? remaining : undefined };
    const metadata = { resourceVersion, ...(remaining > 0 ? more : { continue: "" }) };
    return { apiVersion: make.FLEET_API, items: page, kind: "BundleDeploymentList", metadata };
  });
const pages = pagesOf(deployments);

/** As Rancher's /v1 API replies. */
function collection(type, items, fields = {}, address = "") {
  return {
    type: "collection",
    links: { self: `https://rancher.example.com/v1/${type}s${address}` },
    resourceType: type,
    count: items.length || undefined,
    ...fields,
    data: items.map((one) => ({ id: `${one.metadata.namespace}/${one.metadata.name}`, type, ...one })),
  };
}
const STEVE_TYPE = "fleet.cattle.io.bundledeployment";
const collections = [...groupBy(objects, ({ kind }) => kind)].map(([kind, items]) =>
  collection(`fleet.cattle.io.${kind.toLowerCase()}`, items),
);
const numberedPages = thirds(deployments).map((page, index) =>
  collection(STEVE_TYPE, page, { count: deployments.length, pages: 3 }, `?pagesize=${page.length}&page=${index + 1}`),
);
const continuedPages = thirds(deployments).map((page, index) =>
  collection(STEVE_TYPE, page, { pagination: { partial: true }, continue: index < 2 ? `token-${index}` : undefined }),
);

/** As support-bundle-kit writes a list: every null and empty string has become the text "null". */
const kitList = (items, metadata = { continue: "" }) =>
  yaml(JSON.parse(JSON.stringify({ ...list(items), metadata }).replace(/(?<=":)null(?=,)|""/g, '"null"')));
const kitPath = (namespace, plural) => `yamls/namespaced/${namespace}/${make.FLEET_API}/${plural}.yaml`;
const supportBundle = {
  ...Object.fromEntries(
    [...groupBy(objects, ({ kind, metadata }) => kitPath(metadata.namespace, `${kind.toLowerCase()}s`))].map(
      ([path, items]) => [`supportbundle_1/${path}`, kitList(items)],
    ),
  ),
  "supportbundle_1/metadata.yaml": "bundlename: sample\n",
  "supportbundle_1/yamls/namespaced/ws02/v1/secrets.yaml": "{ not to be read",
  "supportbundle_1/nodes/node-1.zip": "PK\u0003\u0004 not to be read",
  "supportbundle_1/nodes/node-2/configs/rke2.yaml": "{ not to be read",
  "supportbundle_1/logs/default/web-0/web.json": "{ not to be read",
};

const snapshot = { timestamp: "2026-01-01T00:00:00Z", gitrepos: [{ name: "shop", ready: true }], diagnostics: {} };

const TEMPLATE =
  "{{- if .Values.enabled }}\nkind: ConfigMap\ndata:\n  {{- toYaml .Values.data | nindent 2 }}\n{{- end }}\n";
const chart = {
  "chart/Chart.yaml": "apiVersion: v2\nname: web\n",
  "chart/templates/settings.yaml": TEMPLATE,
  "chart/templates/static.yaml": yaml(make.gitRepo("ws02", "never-applied")),
};

async function read(...paths) {
  const found = { objects: [], emptyKinds: [] };
  const { passedOver } = await readSavedObjects(paths, {
    object: (_apiVersion, _kind, object) => found.objects.push(object),
    emptyList: (apiVersion, kind) => found.emptyKinds.push(`${apiVersion} ${kind}`),
  });
  return { ...found, passedOver };
}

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
      "YAML in a Markdown fence": ["```yaml", stream, "```"].join("\n"),
      "JSON in a Markdown fence": ["```json", JSON.stringify(list(objects), null, 4), "```\n"].join("\n"),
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
      "every page of a list, in any order": lines([pages[2], butDeployments, pages[0], pages[1]]),
      "every page of a list with a selector": lines([butDeployments, ...pagesOf(deployments, { counted: false })]),
      "replies of Rancher's API": lines(collections),
      "replies of Rancher's API in YAML": collections.map(yaml).join("---\n"),
      "replies of Rancher's API in an array": JSON.stringify(collections),
      "every numbered page of Rancher's": lines([butDeployments, ...numberedPages]),
      "every continued page of Rancher's": lines([butDeployments, ...continuedPages]),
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

  test("pages in files of their own", async () => {
    const files = [butDeployments, ...pages].map((page, index) => [`${index}.json`, JSON.stringify(page)]);
    expect(await cliJson(["check", "-f", scratch(Object.fromEntries(files))])).toEqual(clean);
  });

  test("a support bundle: zipped, on standard input, in a folder, and unpacked", async () => {
    const archive = await zip({ ...supportBundle, "__MACOSX/supportbundle_1/._metadata.yaml": "\0" });
    expect(await cliJson(["check", "-f", scratchFile(archive, "bundle.zip")])).toEqual(clean);
    expect(await cliJson(["check", "-f", "-"], { input: archive })).toEqual(clean);
    expect(await cliJson(["check", "-f", scratch({ "bundle.zip": archive })])).toEqual(clean);
    expect(await cliJson(["check", "-f", scratch(supportBundle)])).toEqual(clean);
  });

  test("a gzipped file in an archive", async () => {
    expect(await cliJson(["check", "-f", "-"], { input: await tgz({ "all.yaml.gz": gzipSync(stream) }) })).toEqual(
      clean,
    );
  });

  test("a folder that also holds a chart", async () => {
    expect(await cliJson(["check", "-f", scratch({ ...chart, "saved.yaml": stream })])).toEqual(clean);
  });

  test("a folder with subfolders and other files", async () => {
    const folder = scratch({
      "a/b/all.YAML": stream,
      "notes.md": "{ no",
      "save_fleet_objects.sh": "{ no",
      README: "Saved on Monday.",
      ".DS_Store": "\0",
      ".git/HEAD": "{ no",
    });
    expect(await cliJson(["check", "-f", folder])).toEqual(clean);
  });
});

test("JSON is read as JSON.parse reads it, wherever its chunks and long lines are cut", async () => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\{}[],:#-\n a') });
  const item = fc.record({ long: text.map((one) => one.repeat(9000)), items: fc.array(text), value: fc.jsonValue() });
  await fc.assert(
    fc.asyncProperty(
      fc.array(item, { maxLength: 4 }),
      fc.nat(2),
      fc.integer({ min: 50, max: 5000 }),
      async (items, indent, size) => {
        const json = JSON.stringify({ before: [1], items, after: "]" }, null, indent);
        const found = [];
        const keep = (value) => found.push(value);
        await readDocuments(json.match(new RegExp(`.{1,${size}}`, "gs")), { item: keep, document: keep });
        expect(found).toEqual([...JSON.parse(json).items, { before: [1], items: [], after: "]" }]);
      },
    ),
  );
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

describe("a support bundle's text for empty values", () => {
  const cluster = (name, status) => ({
    apiVersion: make.FLEET_API,
    kind: "Cluster",
    metadata: { name, namespace: "w", labels: { edge: "" } },
    spec: { values: ["", "a"] },
    status,
  });
  const conditions = [{ message: 'no chart "web"', type: "Ready" }];
  const saved = cluster("null", { agent: { lastSeen: null, namespace: "" }, conditions });
  const restored = cluster("null", { agent: {}, conditions });

  test.each([
    ["by the file's place", () => scratch({ [kitPath("w", "clusters")]: kitList([saved], {}) })],
    ["in a file that was taken out", () => scratchFile(kitList([saved]))],
    ["early in a long list", () => scratchFile(kitList([saved, ...padding]))],
  ])("is undone %s", async (_, path) => {
    expect((await read(path())).objects.filter(({ kind }) => kind === "Cluster")).toEqual([restored]);
  });

  test("stays text in any other input", async () => {
    const object = cluster("c", { display: { state: "null" } });
    expect((await read(scratchFile(yaml(list([object]))))).objects).toEqual([object]);
  });
});

test.each([
  ["a typed list", { ...pages[2], items: [] }, true],
  ["a collection of Rancher's", collection(STEVE_TYPE, []), true],
  ["kubectl's List", list([]), false],
  ["a collection of one namespace", collection(STEVE_TYPE, [], {}, "/fleet-default"), false],
  ["a filtered collection", collection(STEVE_TYPE, [], {}, "?filter=metadata.name=web"), false],
])("whether it proves that a kind has no objects, when %s is empty", async (_, empty, proves) => {
  const { emptyKinds } = await read(scratchFile(JSON.stringify(empty)));
  expect(emptyKinds).toEqual(proves ? [`${make.FLEET_API} BundleDeployment`] : []);
});

describe("files beside saved objects", () => {
  test("are passed over and named", async () => {
    const folder = scratch({ ...chart, "other/templates/a.yaml": TEMPLATE, Makefile: "all:\n\t@echo a: b: c\n" });
    expect(await read(folder)).toMatchObject({
      objects: [],
      passedOver: [
        `passed over files that hold no Kubernetes objects: ${folder}/Makefile`,
        `passed over a Helm chart's templates: ${folder}/chart/templates/settings.yaml, ${folder}/chart/templates/static.yaml, ${folder}/other/templates/a.yaml`,
      ],
    });
  });

  test("are passed over if they are snapshots of fleet monitor", async () => {
    const { passedOver } = await read(scratch({ "monitor.json": lines([snapshot, snapshot]) }));
    expect(passedOver).toEqual([expect.stringMatching(/a snapshot of fleet monitor[^/]*: [^,]*monitor.json$/)]);
  });

  test("are passed over in a packaged chart too", async () => {
    const { objects, passedOver } = await read(scratch({ "web-1.0.0.tgz": await tgz(chart) }));
    expect({ objects, passedOver }).toEqual({ objects: [], passedOver: [expect.stringContaining("settings.yaml")] });
  });

  test.each([
    ["beside a chart", "saved.yaml", "kind: Bundle\ncontent: '{{ .Values.a }}'\n  b: ["],
    ["among its templates", "chart/templates/saved.yaml", "metadata:\n  resourceVersion: '7'\nspec: '{{ a }}'\n  b: ["],
    ["with no extension", "saved", "apiVersion: v1\nitems: ["],
    ["that a crash filled with zeros", "saved.yaml", Buffer.alloc(4096)],
  ])("never include a broken file of saved objects %s", async (_, name, content) => {
    await expect(read(scratch({ ...chart, [name]: content }))).rejects.toThrow(`${name}, line`);
  });

  test("are not passed over when they are named", async () => {
    await expect(read(`${scratch(chart)}/chart/templates/settings.yaml`)).rejects.toThrow("invalid YAML");
  });
});

test("-n with a namespace that the input does not have exits 2 and names it", async () => {
  expect(await cli(["check", "-f", cleanPath, "-n", "typo"])).toMatchObject({
    code: 2,
    stderr: "error: the input holds nothing to check in the namespace typo\n",
  });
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
    ["kubectl's table", "NAME   READY\nweb    3/3\n", "line 1: this is a table; save the objects with kubectl get -o"],
    ["a table with a message", "shop   0/1   error: a: b\napi    1/1\n", "line 1: this is a table"],
    ["broken YAML that is no table or prompt", "items: # all\n-   a: b\n- a: b: c\n", "line 3: invalid YAML"],
    ["no-break spaces", "apiVersion:\u00a0v1\nkind: List\n", "line 1: this is a no-break space"],
    ["plain text", "Saved on Monday.", "save them with -o yaml or -o json"],
    ["a description that is valid YAML", "Name:    shop\nLabels:  <none>\n", "this is the output of kubectl describe"],
    ["a description that is not", "Name:    shop\nMessage:  a: b\n", "line 1: this is the output of kubectl describe"],
    ...[
      "$ kubectl get bundles -A -o yaml",
      "kubectl -n fleet-default get bundles -o yaml",
      "ops@desk:~/work$ cat saved",
      "[root@desk ~]# k get bundles -o yaml",
      "(venv) ops@desk work % kg bundles",
      "\u279c  work git:(main) kubectl get bundles",
      "\u276f kg bundles",
      "bash-5.2# cat saved",
      "PS C:\\Users\\ops> kubectl.exe get bundles",
    ].flatMap((prompt) => [
      [`${prompt}, then YAML`, `\n${prompt}\n${yaml(list(objects))}`, "line 2: this is a shell's prompt"],
      [
        `${prompt}, then JSON`,
        `${prompt}\n${JSON.stringify(list(objects), null, 4)}`,
        "line 1: this is a shell's prompt",
      ],
    ]),
    ["a prompt after YAML", "kind: List\nitems: []\nops@desk:~$ ", "line 3: this is a shell's prompt"],
    ["a prompt after JSON", '{\n  "items": []\n}\n[ops@desk ~]$ ', "line 4: this is a shell's prompt"],
    ["kubectl's warning", 'Warning: v1 is old\n{\n  "items": []\n}', "line 1: this is a message of kubectl's"],
    ...[lines([snapshot, snapshot]), JSON.stringify([snapshot], null, 2), yaml(snapshot)].map((text, index) => [
      `a snapshot of fleet monitor, ${index}`,
      text,
      "this is a snapshot of fleet monitor",
    ]),
    ["JSON that is broken in an item", '{"items": [\n  {},\n  {"a": 1\n   "b": 2}\n]}', "line 4: invalid JSON"],
    ["JSON that is broken after its items", '{"items": [\n  {},\n  {}\n],\n"a": 1\n"b": 2}', "line 6: invalid JSON"],
    ["JSON that lacks a brace", '{"items": [\n  {"a": {},\n  {"b": 2}\n]}', "line 3: invalid JSON"],
    ["JSON that lacks a quote", '{"items": [\n  {"a": "hunter2},\n  {"b": 2}\n]}', "line 2: invalid JSON"],
    ["JSON with a comma too many", '{"items": [\n  {},\n]}', "line 3: invalid JSON"],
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
    ["an empty dump", gzipSync(Buffer.alloc(1024)), "holds no"],
    ...Object.entries({
      "a first page": [pages[0]],
      "a first page, twice": [pages[0], pages[0]],
      "a first page of a list with a selector": pagesOf(deployments, { counted: false }).slice(0, 1),
      "pages without the last": pages.slice(0, 2),
      "pages without the middle one": [pages[0], pages[2]],
      "pages of two listings": [...pages.slice(0, 2), pagesOf(deployments, { resourceVersion: "901" })[2]],
      "a first page inside a list": [list([pages[0]])],
      "Rancher's first numbered page, three times": Array(3).fill(numberedPages[0]),
      "Rancher's last numbered page": numberedPages.slice(2),
      "Rancher's continued pages without the last": continuedPages.slice(0, 2),
      "Rancher's last continued page": continuedPages.slice(2),
    }).map(([name, some]) => [name, lines([butDeployments, ...some]), "lacks the rest; continue the listing"]),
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

  test.each([
    ["is cut short", (bytes) => bytes.subarray(0, -100), "bundle.zip: the archive is cut short or damaged"],
    [
      "has a changed letter",
      (bytes) => bytes.fill("x", bytes.indexOf("ws02"), bytes.indexOf("ws02") + 1),
      "all.yaml: the archive is damaged",
    ],
  ])("a zip that %s", async (_, damage, message) => {
    const path = scratchFile(damage(await zip({ "all.yaml": stream }, { compress: false })), "bundle.zip");
    expect(await cli(["check", "-f", path])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });

  test("a zip that would inflate past the size limit, without reading it", async () => {
    const bytes = await zip({ "a.yaml": "{ no", "b.yaml": "{ no" });
    // Each entry of the index states its inflated size, 24 bytes in.
    const entry = "PK\u0001\u0002";
    for (const at of [bytes.indexOf(entry), bytes.lastIndexOf(entry)]) bytes.writeUInt32LE(3 * 2 ** 30, at + 24);
    expect(await cli(["check", "-f", "-"], { input: bytes })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("over the limit of 4 GiB"),
    });
  });

  test("a missing file", async () => {
    expect(await cli(["check", "-f", "missing.yaml"])).toMatchObject({
      code: 2,
      stderr: "error: missing.yaml: no such file or folder\n",
    });
  });

  test("a broken link in a folder", async () => {
    const folder = scratch();
    symlinkSync("gone.yaml", `${folder}/latest.yaml`);
    await expect(read(folder)).rejects.toThrow(`${folder}/latest.yaml: no such file or folder`);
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
