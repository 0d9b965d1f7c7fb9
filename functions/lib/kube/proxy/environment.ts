import { BlockList, isIP } from "node:net";
import { Problem } from "../../errors.ts";

// Go's rules, which are kubectl's. Node's proxy libraries lack its CIDR ranges, its subdomains or its loopback rule.

const LOOPBACK = ["127.0.0.0/8", "::1"];
const PROTOCOLS = ["http:", "https:", "socks5:", "socks5h:"];

/** The proxy that the environment sets for a URL, if any. */
export function proxyFor(target: URL, variables: NodeJS.ProcessEnv = process.env): URL | undefined {
  const variable = (name: string): string => variables[name] || variables[name.toLowerCase()] || "";
  const name = target.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  if (!variable(name)) return undefined;

  const host = unbracketed(target.hostname);
  const port = target.port || (target.protocol === "https:" ? "443" : "80");
  const exempt = [...LOOPBACK, ...variable("NO_PROXY").toLowerCase().split(",")];
  if (host === "localhost" || exempt.some((entry) => covers(entry.trim(), host, port))) return undefined;
  return parseProxy(name, variable(name));
}

/** The error does not quote the address, which can hold a password. */
export function parseProxy(origin: string, address: string): URL {
  // In Go, socks5 resolves names at the proxy. Node's library calls that socks5h.
  const proxy = URL.parse(address.includes("://") ? address.replace(/^socks5:/i, "socks5h:") : `http://${address}`);
  const badEscape = /%(?![\da-f]{2})/i.test(address);
  if (proxy?.hostname && PROTOCOLS.includes(proxy.protocol) && !badEscape) return proxy;
  throw new Problem(`${origin} is not a proxy's address; give an http://, https:// or socks5:// URL`);
}

function covers(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return inRange(host, network, Number(bits));

  const [, name = entry, onlyPort] = /^(\[.+\]|[^:]+):(\d*)$/.exec(entry) ?? [];
  if (name === "" || (onlyPort && onlyPort !== port)) return false;
  if (isIP(host)) return inRange(host, unbracketed(name));
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inRange(host: string, network: string, bits?: number): boolean {
  const family = isIP(network) === 4 ? "ipv4" : "ipv6";
  const width = family === "ipv4" ? 32 : 128;
  if (!isIP(host) || isIP(host) !== isIP(network) || (bits ?? width) > width) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? width, family);
  return range.check(host, family);
}

function unbracketed(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
