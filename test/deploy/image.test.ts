import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { rootCertificates } from "node:tls";
import { beforeAll, describe, expect, test } from "vitest";
import { THIS_MACHINE } from "../../infra/sandbox/binaries.ts";
import { condaPrograms } from "../../infra/sandbox/conda.ts";
import manifest from "../../package.json" with { type: "json" };
import { CASES } from "../support/cases.ts";
import { launch, ROOT, succeed } from "../support/cli.ts";
import { scratch } from "../support/loopback.ts";

// These flags need no container engine and no special file system, and keep the images out of the machine's own store.
const store = scratch();
const STORAGE = ["--root", join(store, "root"), "--runroot", join(store, "run"), "--storage-driver", "vfs"];
const ISOLATION = "--isolation=chroot";

// The build needs this machine's proxy settings, if it has any.
const options = { env: process.env };
const buildah = async (...args) => (await succeed("buildah", [...STORAGE, ...args], options)).trim();

const probe = spawnSync("buildah", [...STORAGE, "from", "scratch"], { encoding: "utf8" });
const lack = probe.error ? "buildah is not on PATH" : probe.status !== 0 && "buildah cannot make a container here";

/** Commits a small `node:24-slim` of our own, so that the test needs no image registry. */
async function standInForNode() {
  const prefix = dirname(await condaPrograms(["nodejs=24"], THIS_MACHINE));
  const root = scratch();
  const copy = (path) => cpSync(path, join(root, path), { dereference: true });
  for (const program of ["/bin/sh", "/usr/bin/env"]) copy(program);
  const libraries = await succeed("ldd", ["/bin/sh", "/usr/bin/env", `${prefix}/bin/node`]);
  for (const [path] of libraries.matchAll(/\/\S+(?= \(0x)/g)) if (!path.startsWith(prefix)) copy(path);
  for (const folder of ["bin", "lib"]) {
    cpSync(join(prefix, folder), join(root, "usr/local", folder), { recursive: true, verbatimSymlinks: true });
  }

  // npm in the image reaches the registry as npm here does.
  const setting = async (name) => (await succeed("npm", ["config", "get", name], options)).trim();
  const [registry, cafile] = [await setting("registry"), await setting("cafile")];
  writeFileSync(join(root, "authorities.pem"), cafile === "null" ? rootCertificates.join("\n") : readFileSync(cafile));

  const container = await buildah("from", "scratch");
  await buildah("copy", container, root, "/");
  const variables = ["PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/root"];
  variables.push(`npm_config_registry=${registry}`, "npm_config_cafile=/authorities.pem");
  await buildah("config", ...variables.map((variable) => `--env=${variable}`), container);
  await buildah("commit", "--rm", container, "docker.io/library/node:24-slim");
}

describe.skipIf(lack)(`the image${lack ? ` (skipped: ${lack})` : ""}`, () => {
  let run;
  beforeAll(async () => {
    await standInForNode();
    await buildah("build", ISOLATION, "--pull-never", "-f", `${ROOT}infra/chart/Dockerfile`, "-t", "built", ROOT);
    const { Entrypoint } = JSON.parse(await buildah("inspect", "--type=image", "built")).OCIv1.config;
    const container = await buildah("from", "--pull-never", "built");
    // `buildah run` takes the image's user and environment, but not its entry point.
    run = (args, { input, program = Entrypoint } = {}) =>
      launch("buildah", [...STORAGE, "run", ISOLATION, container, "--", ...program, ...args], { ...options, input })
        .exited;
  });

  test("has this version, on Node 24, as a user who is not root", async () => {
    expect(await run(["--version"])).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
    const { stdout } = await run(["-p", "process.version + ' ' + process.getuid()"], { program: ["node"] });
    expect(stdout).toMatch(/^v24\.\S+ 1000\n$/);
  });

  test("finds drift", async () => {
    expect(await run(["check", "-f", "-"], { input: readFileSync(CASES[1].path) })).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("6 drifted"),
    });
  });
});
