import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf, Problem } from "../../functions/lib/errors.ts";
import { condaPrograms, type Machine } from "./conda.ts";
import { type Archive, envtestPrograms, pinnedArchive } from "./envtest.ts";

const CONDA_PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"];

export const THIS_MACHINE: Machine = {
  env: process.env,
  cacheFolder: fileURLToPath(new URL("../../.cache", import.meta.url)),
  announce: (message) => process.stderr.write(`${message}\n`),
};

/** The folder that holds `etcd` and `kube-apiserver`. */
export async function controlPlaneBinaries(
  machine = THIS_MACHINE,
  archive: () => Archive = pinnedArchive,
): Promise<string> {
  const assets = machine.env.KUBEBUILDER_ASSETS;
  if (assets) {
    const missing = ["etcd", "kube-apiserver"].find((name) => !existsSync(join(assets, name)));
    if (missing)
      throw new Problem(`KUBEBUILDER_ASSETS (${assets}) has no ${missing}; put it there, or unset the variable`);
    return assets;
  }

  const causes: string[] = [];
  for (const source of [() => condaPrograms(CONDA_PACKAGES, machine), () => envtestPrograms(archive(), machine)]) {
    try {
      return await source();
    } catch (error) {
      causes.push(messageOf(error));
    }
  }
  throw new Problem(
    `cannot get etcd and kube-apiserver: ${causes.join("; ")}. ` +
      "Install micromamba, or set KUBEBUILDER_ASSETS to a folder that holds both programs.",
  );
}
