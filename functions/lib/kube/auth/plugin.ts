import { spawn } from "node:child_process";
import { once } from "node:events";
import { isatty } from "node:tty";
import * as z from "zod";
import { codeOf, Problem } from "../../errors.ts";
import { text, time } from "../fields.ts";
import type { ClusterEntry, Plugin } from "./kubeconfig.ts";

/** Long enough for a login in a browser. */
const DEADLINE_MINUTES = 5;
const MAX_OUTPUT_CHARS = 2 ** 20;

const outputSchema = z.object({
  status: z
    .object({ token: text, clientCertificateData: text, clientKeyData: text, expirationTimestamp: time })
    .refine(({ token, clientCertificateData, clientKeyData }) => token || (clientCertificateData && clientKeyData)),
});

export type PluginCredential = z.output<typeof outputSchema>["status"];

/** Runs a credential plugin by client-go's protocol. The library gives one neither its input nor the terminal. */
export async function runPlugin(plugin: Plugin, cluster: ClusterEntry): Promise<PluginCredential> {
  const failed = (cause: string, remedy = 'check that "kubectl get namespaces" works with this kubeconfig'): Problem =>
    new Problem(`the kubeconfig's credential plugin "${plugin.command}" failed (${cause}); ${remedy}`);

  const interactive = plugin.interactiveMode !== "Never" && isatty(0);
  if (plugin.interactiveMode === "Always" && !interactive) {
    throw failed("its interactiveMode is Always", "run this on a terminal, or use a credential that needs none");
  }

  let output = "";
  try {
    const child = spawn(plugin.command, plugin.args, {
      env: {
        ...process.env,
        ...Object.fromEntries(plugin.env.map(({ name, value }) => [name, value])),
        KUBERNETES_EXEC_INFO: JSON.stringify(execInfo(plugin, cluster, interactive)),
      },
      // A person needs its prompts. A log must not get them, since they can quote a token.
      stdio: [interactive ? "inherit" : "ignore", "pipe", interactive || isatty(2) ? "inherit" : "ignore"],
      signal: AbortSignal.timeout(DEADLINE_MINUTES * 60_000),
    });
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      output += chunk;
      if (output.length > MAX_OUTPUT_CHARS) child.stdout.destroy();
    });
    const [code, signal] = await once(child, "close");
    if (code !== 0) throw failed(signal ?? `exit code ${code}`);
    return outputSchema.parse(JSON.parse(output)).status;
  } catch (error) {
    if (error instanceof Problem) throw error;
    const code = codeOf(error);
    if (code === "ENOENT") throw failed(code, plugin.installHint.replace(/\s+/g, " ").trim() || "install it");
    if (code === "ABORT_ERR") throw failed(`no answer in ${DEADLINE_MINUTES} minutes`);
    // A parser's message would quote the output, and so a token.
    throw failed(code ?? "its output is not an ExecCredential with a token, or a certificate and key");
  }
}

function execInfo(plugin: Plugin, cluster: ClusterEntry, interactive: boolean): object {
  const clusterInfo = {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"] || undefined,
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"] || undefined,
    "certificate-authority-data": cluster["certificate-authority-data"] || undefined,
    "proxy-url": cluster["proxy-url"] || undefined,
    "disable-compression": cluster["disable-compression"] || undefined,
    config: cluster.extensions.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension ?? null,
  };
  return {
    kind: "ExecCredential",
    apiVersion: plugin.apiVersion || "client.authentication.k8s.io/v1beta1",
    spec: { cluster: plugin.provideClusterInfo ? clusterInfo : undefined, interactive },
  };
}
