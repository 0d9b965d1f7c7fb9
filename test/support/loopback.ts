import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onCleanup } from "../../infra/sandbox/cleanup.ts";

/** An HTTP server on loopback, which can go away and come back on its port. */
export async function serveHttp(handler) {
  const server = createServer(handler).unref();
  const listen = (port) => once(server.listen(port, "127.0.0.1"), "listening");
  await listen(0);
  const { port } = server.address();
  return {
    server,
    url: `http://127.0.0.1:${port}`,
    close() {
      server.close();
      server.closeAllConnections();
    },
    reopen: () => listen(port),
  };
}

/** A folder with these files in it, removed when the process ends. */
export function scratch(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "fleet-status-test-"));
  onCleanup(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: 0o700 });
  }
  return folder;
}

export const scratchFile = (content, name = "input") => join(scratch({ [name]: content }), name);

export function kubeconfigText({ cluster, user = { token: "secret-token" }, name = "test" }) {
  return JSON.stringify({
    "current-context": name,
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  });
}
