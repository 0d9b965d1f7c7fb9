import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { Problem } from "../../functions/lib/errors.ts";

export interface Machine {
  readonly env: NodeJS.ProcessEnv;
  readonly cacheFolder: string;
  announce(message: string): void;
}

/** Installs conda-forge packages once, and returns the folder of their programs. */
export async function condaPrograms(
  packages: readonly string[],
  { env, cacheFolder, announce }: Machine,
): Promise<string> {
  const prefix = join(cacheFolder, `conda-${createHash("sha256").update(packages.join()).digest("hex").slice(0, 8)}`);
  // Written last, so that an install that was interrupted is not taken for a whole one.
  const marker = join(prefix, ".complete");
  if (existsSync(marker)) return join(prefix, "bin");

  const folders = env.PATH?.split(delimiter) ?? [];
  const installer = ["micromamba", "mamba", "conda"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
  if (!installer) throw new Problem("none of micromamba, mamba and conda is on PATH");

  announce(`Installing ${packages.join(", ")} from conda-forge (once)`);
  await rm(prefix, { recursive: true, force: true });
  const args = [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--override-channels",
    "--channel",
    "conda-forge",
    ...packages,
  ];
  await promisify(execFile)(installer, args, { env, maxBuffer: 2 ** 26 }).catch((error: { stderr?: string }) => {
    throw new Problem(`${installer} failed: ${error.stderr?.trim().split("\n").at(-1)}`);
  });
  await writeFile(marker, "");
  return join(prefix, "bin");
}
