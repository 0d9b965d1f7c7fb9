import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { THIS_MACHINE } from "../../infra/sandbox/binaries.ts";
import { condaPrograms } from "../../infra/sandbox/conda.ts";
import { succeed } from "../support/cli.ts";

export async function prometheusProgram() {
  return join(await condaPrograms(["prometheus=2.34.0"], THIS_MACHINE), "prometheus");
}

/** From PATH, or else unpacked from Debian's package, which needs no root. conda-forge's Prometheus comes without it. */
export async function promtoolProgram() {
  const folders = [...process.env.PATH.split(delimiter), THIS_MACHINE.cacheFolder];
  const found = folders.map((folder) => join(folder, "promtool")).find((path) => existsSync(path));
  if (found) return found;

  THIS_MACHINE.announce("promtool is not on PATH; taking it from Debian's package (once)");
  const cwd = join(THIS_MACHINE.cacheFolder, "apt");
  mkdirSync(join(cwd, "partial"), { recursive: true });
  const run = (command, ...args) => succeed(command, args, { cwd, env: process.env });
  const apt = (...args) => run("apt-get", `-oDir::State::Lists=${cwd}`, `-oDir::Cache=${cwd}`, ...args);
  await apt("update");
  // Later releases of Debian give it a package of its own.
  await apt("download", "?or(?exact-name(prometheus), ?exact-name(promtool))");
  for (const file of readdirSync(cwd).filter((name) => name.endsWith(".deb"))) await run("dpkg", "-x", file, ".");
  const program = join(THIS_MACHINE.cacheFolder, "promtool");
  renameSync(join(cwd, "usr/bin/promtool"), program);
  rmSync(cwd, { recursive: true });
  return program;
}
