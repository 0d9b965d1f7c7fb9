import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { codeOf, Problem } from "../errors.ts";

export { KubeConfig };

/** Runs one of KubeConfig's loaders. A YAML error quotes the lines around it, tokens included, so only its place is kept. */
export function loadKubeConfig(origin: string, load: (config: KubeConfig) => void): KubeConfig {
  const config = new KubeConfig();
  try {
    load(config);
    return config;
  } catch (error) {
    const { mark, message } = error as { mark?: { line: number }; message: string };
    const missingField = /^\w+\[\d+\][\w.]+ is missing$/.test(message) ? message : undefined;
    const cause = mark
      ? `invalid YAML near line ${mark.line + 1}`
      : (codeOf(error) ?? missingField ?? "not a kubeconfig");
    throw new Problem(`cannot read the kubeconfig ${origin} (${cause}); give one that kubectl accepts`);
  }
}
