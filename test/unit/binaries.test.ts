import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";
import { scratch, serveHttp } from "../support/loopback.ts";
import { tgz } from "../support/tar.ts";

const program = (name) => `#!/bin/sh\necho ${name}\n`;
const archive = await tgz({
  "controller-tools/envtest/etcd": program("etcd"),
  "controller-tools/envtest/kube-apiserver": program("api"),
  "../other": "",
});
const sha512 = createHash("sha512").update(archive).digest("hex");
const machine = (env = {}) => ({ env, cacheFolder: scratch(), announce() {} });

test("KUBEBUILDER_ASSETS comes first, and must hold both programs", async () => {
  const assets = scratch({ etcd: "", "kube-apiserver": "" });
  expect(await controlPlaneBinaries(machine({ KUBEBUILDER_ASSETS: assets }))).toBe(assets);
  await expect(controlPlaneBinaries(machine({ KUBEBUILDER_ASSETS: scratch({ etcd: "" }) }))).rejects.toThrow(
    "has no kube-apiserver",
  );
});

test("conda installs pinned packages from conda-forge alone, once", async () => {
  const bin = scratch({ conda: '#!/bin/sh\n/bin/mkdir -p "$5"\necho "$@" >> "$0.calls"\n' });
  const here = machine({ PATH: bin });
  expect(await controlPlaneBinaries(here)).toBe(await controlPlaneBinaries(here));
  expect(readFileSync(join(bin, "conda.calls"), "utf8")).toMatch(
    /^create .* --override-channels --channel conda-forge kubernetes-server=\d.* etcd=\d.*\n$/,
  );
});

test("without conda, the envtest archive is downloaded once", async () => {
  let downloads = 0;
  const { url } = await serveHttp((_, response) => {
    downloads++;
    response.end(archive);
  });
  const here = machine();
  const folder = await controlPlaneBinaries(here, () => ({ url, sha512 }));
  expect(await controlPlaneBinaries(here, () => ({ url, sha512 }))).toBe(folder);
  expect(readdirSync(folder)).toEqual(["etcd", "kube-apiserver"]);
  expect([execFileSync(join(folder, "etcd"), { encoding: "utf8" }), downloads]).toEqual(["etcd\n", 1]);
});

test("an archive with another checksum is not unpacked, and the error says what to install", async () => {
  const { url } = await serveHttp((_, response) => response.end(archive));
  const here = machine();
  await expect(controlPlaneBinaries(here, () => ({ url, sha512: "0".repeat(128) }))).rejects.toThrow(
    /does not match its checksum\. Install micromamba, or set KUBEBUILDER_ASSETS/,
  );
  expect(readdirSync(here.cacheFolder)).toEqual([]);
});
