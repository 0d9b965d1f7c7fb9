import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { scratch } from "./loopback.ts";

/** No resolver knows this domain. Only the proxies below map its names, and always to loopback. */
export const DOMAIN = "fleet-status.invalid";

export const base64 = (text) => Buffer.from(text).toString("base64");

/** A self-signed certificate, which is its own authority. */
export function certificate(name, altNames = `IP:127.0.0.1,DNS:*.${DOMAIN}`) {
  const folder = scratch();
  const [certFile, keyFile] = ["cert.pem", "key.pem"].map((file) => join(folder, file));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`.split(" ");
  const rest = ["-addext", `subjectAltName=${altNames}`, "-out", certFile, "-keyout", keyFile];
  execFileSync("openssl", [...request, ...rest], { stdio: "ignore" });
  return { certFile, cert: readFileSync(certFile, "utf8"), key: readFileSync(keyFile, "utf8") };
}

async function listening(server, host = "127.0.0.1") {
  await once(server.unref().listen(0, host), "listening");
  return server.address().port;
}

async function proxyUrl(scheme, server, host = "127.0.0.1") {
  return `${scheme}://${host.includes(":") ? `[${host}]` : host}:${await listening(server, host)}`;
}

export async function serveHttps({ cert, key }, handler) {
  const server = createServer({ cert, key, requestCert: true, rejectUnauthorized: false }, handler);
  const port = await listening(server);
  const cluster = { server: `https://127.0.0.1:${port}`, "certificate-authority-data": base64(cert) };
  return { server, port, cluster };
}

function joinTo(port, socket, greeting) {
  const upstream = connect(port, "127.0.0.1", () => {
    socket.write(greeting);
    socket.pipe(upstream).pipe(socket);
  });
  for (const end of [socket, upstream]) end.unref().on("error", () => socket.destroy());
}

/** An HTTP proxy whose every tunnel leads to one port on loopback. `tunnels` has the hosts that were asked for. */
export async function httpProxy(port, { host, tls } = {}) {
  const server = tls ? createServer(tls) : createHttpServer();
  const tunnels = [];
  server.on("connect", ({ url: target, headers }, socket) => {
    const login = headers["proxy-authorization"];
    tunnels.push(`${login ? `${atob(login.split(" ")[1])}@` : ""}${target}`);
    joinTo(port, socket, "HTTP/1.1 200 OK\r\n\r\n");
  });
  return { url: await proxyUrl(tls ? "https" : "http", server, host), tunnels };
}

/** The same for SOCKS5, for targets that are given by name. */
export async function socksProxy(port, { host } = {}) {
  const tunnels = [];
  const server = createTcpServer(async (socket) => {
    await once(socket, "data");
    socket.write(Buffer.from([5, 0]));
    const [request] = await once(socket, "data");
    tunnels.push(`${request.subarray(5, -2)}:${request.readUInt16BE(request.length - 2)}`);
    joinTo(port, socket, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  });
  return { url: await proxyUrl("socks5", server, host), tunnels };
}
