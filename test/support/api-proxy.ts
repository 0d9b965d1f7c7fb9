import { request as httpsRequest } from "node:https";
import { kubeconfigText, scratchFile } from "./loopback.ts";
import { certificate, serveHttps } from "./tls.ts";

/** A kubeconfig that reaches the sandbox through a proxy. `pass` gets each answer, and decides what the client sees. */
export async function throughProxy(sandbox, pass) {
  const { cluster } = await serveHttps(certificate("proxy"), (request, response) => {
    const options = { headers: request.headers, ca: sandbox.ca };
    const upstream = httpsRequest(sandbox.server + request.url, options, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pass(request, answer, response);
    });
    upstream.on("error", () => {}).end();
    response.on("close", () => upstream.destroy());
  });
  return scratchFile(kubeconfigText({ cluster, user: { token: sandbox.tokens["fleet-status"] } }));
}
