import { posix } from "node:path";

/** A git repository, as its address names it. It holds no user or password. */
export interface Repository {
  /** `http` covers https. */
  readonly transport: "http" | "ssh" | "git" | "file";
  /** As in a URL: `hostname`, and the port of an HTTP address unless that is the default. Empty for a local path. */
  readonly host: string;
  /** In lower case. A forge's other names, such as `ssh.github.com`, become its main one. */
  readonly hostname: string;
  /** Undefined for the transport's default. */
  readonly port: number | undefined;
  /**
   * Such as `acme/shop`: decoded, in lower case, and without `.git` or outer slashes. It has no `..`, `%`, `?` or `#`,
   * but may have spaces. A local path is absolute, and keeps its case.
   */
  readonly path: string;
  /** The path that its server's HTTP addresses start with, such as `gitlab/`, if that is known from elsewhere. */
  readonly root?: string;
  /** Its path seems to hold a token, and must not be shown. */
  readonly secretPath?: true;
}

const SCHEMES = new Map<string, { readonly transport: Repository["transport"]; readonly port: number }>([
  ["https", { transport: "http", port: 443 }],
  ["http", { transport: "http", port: 80 }],
  ["ssh", { transport: "ssh", port: 22 }],
  ["git+ssh", { transport: "ssh", port: 22 }],
  ["ssh+git", { transport: "ssh", port: 22 }],
  ["git", { transport: "git", port: 9418 }],
]);

const OTHER_NAMES = new Map([
  ["www.github.com", "github.com"],
  ["ssh.github.com", "github.com"],
  ["altssh.gitlab.com", "gitlab.com"],
  ["altssh.bitbucket.org", "bitbucket.org"],
  ["ssh.dev.azure.com", "dev.azure.com"],
  ["vs-ssh.visualstudio.com", "dev.azure.com"],
]);

/** These hosts have no path prefix, so the first segment is always an owner. */
const PUBLIC_FORGES = new Set(["github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "gitea.com"]);
/**
 * What HTTP addresses have before the path of their ssh form: Bitbucket Server's `scm/`, or a path that a server is
 * usually put under. Any other first segment is taken for a group, since an address cannot tell the two apart.
 */
const USUAL_ROOT = /^(?:[^/]+\/)?scm\/(?=[^/]+\/[^/]+$)|^(?:git|gitlab|gitea|forgejo|gogs)\/(?=[^/]+\/)/;
/** CodeBuild clones through `HOST/git-http/ACCOUNT/REGION/CONNECTION/PATH`, which does not name the forge behind it. */
const CONNECTION =
  /^(?:codestar-|code)connections\.[a-z\d-]+\.amazonaws\.com(?:\.cn)?\/git-http\/\d{12}\/[^/]+\/[^/]+\/(.+)/;
/** The form of git-remote-codecommit, with an optional AWS profile before the name. */
const CODECOMMIT = /^codecommit::(?<region>[a-z\d-]+):\/\/(?:[^/]*@)?(?<name>[\w.-]+)$/;

const MAX_ADDRESS_CHARS = 2048;
// `new URL` will not do: it resolves `..` and maps Unicode lookalikes to ASCII, and we must refuse both.
const HOST = String.raw`(?<name>[\w][\w.-]*|\[[\da-f:.]+\])`;
const URL_FORM = new RegExp(
  String.raw`^(?<scheme>[a-z+]+)://(?:[^/?#\\]*@)?${HOST}(?::(?<port>\d{0,5}))?/(?<path>.*)$`,
  "i",
);
/** Fleet's git library also takes a port here: `git@host:2222:path`. */
const SCP_FORM = new RegExp(String.raw`^(?:[^/:?#\\]*@)?${HOST}:(?!//)(?:(?<port>\d{1,5}):)?(?<path>.*)$`, "i");
const LOCAL_URL = /^file:\/\/(?:localhost)?(?=\/)/i;
/** No `@` or `:`, which would be the rest of a password that has a slash in it. */
const SEGMENT = /^(?![. ]*$)[\p{L}\p{M}\p{N} ._~+,=&'()!-]+$/u;

/** Undefined for anything that is not plainly the address of one repository. */
export function parseRepository(address: string): Repository | undefined {
  const text = address.trim();
  if (text.length > MAX_ADDRESS_CHARS || /\p{C}/u.test(text)) return undefined;
  if (text.startsWith("/")) return local(text);
  if (LOCAL_URL.test(text)) return local(decoded(text.replace(LOCAL_URL, "")));

  const { region, name: repo } = CODECOMMIT.exec(text)?.groups ?? {};
  const domain = region?.startsWith("cn-") ? "amazonaws.com.cn" : "amazonaws.com";
  if (region) return parseRepository(`https://git-codecommit.${region}.${domain}/v1/repos/${repo}`);

  const parts = (URL_FORM.exec(text) ?? SCP_FORM.exec(text))?.groups;
  const scheme = SCHEMES.get(parts?.scheme?.toLowerCase() ?? "ssh");
  const segments = segmentsOf(parts?.path ?? "");
  if (!parts?.name || !scheme || !segments) return undefined;

  const name = parts.name.toLowerCase().replace(/\.$/, "");
  const { hostname, path } = canonical(name, segments.join("/"));
  const stated = parts.port ? Number(parts.port) : scheme.port;
  if (stated < 1 || stated > 65_535) return undefined;
  const { transport } = scheme;
  // The forges' other ssh hosts exist to listen on 443.
  const port = stated === scheme.port || (transport === "ssh" && hostname !== name) ? undefined : stated;
  const host = transport === "http" && port ? `${hostname}:${port}` : hostname;
  // A public forge has only names in its paths, and an ssh server knows its users by their keys.
  const isSecret = transport === "http" && !PUBLIC_FORGES.has(hostname) && looksLikeToken(parts.path ?? "");
  return { transport, host, hostname, port, path, ...(isSecret && { secretPath: true }) };
}

/** One server has a port for each transport, so ports tell servers apart only within a transport. */
export function isSameRepository(a: Repository, b: Repository): boolean {
  if (a.hostname !== b.hostname) return pathBehindProxy(a) === b.path || pathBehindProxy(b) === a.path;
  if (a.transport !== b.transport) {
    const root = a.root ?? b.root ?? (PUBLIC_FORGES.has(a.hostname) ? "" : undefined);
    return pathsOverSsh(a, root).some((path) => pathsOverSsh(b, root).includes(path));
  }
  // An ssh address may leave its port to ~/.ssh/config.
  const portUnknown = a.transport === "ssh" && (a.port === undefined || b.port === undefined);
  return a.path === b.path && (a.port === b.port || portUnknown);
}

/** Such as `github.com/acme/shop`. */
export function formatRepository({ host, path }: Repository): string {
  return host ? `${host}/${path}` : path;
}

/** A long run of digits among letters, or of both cases, which names seldom are. */
function looksLikeToken(path: string): boolean {
  const runs = path.match(/[a-z\d]{16,}/gi) ?? [];
  return runs.some((run) => /\d[a-z]+\d/i.test(run) || /[a-z][A-Z\d]{2}|[A-Z]{2}[a-z]/.test(run));
}

/** The path at the forge, if this is the address of an AWS connection. */
export function pathBehindProxy(repository: Repository): string | undefined {
  return CONNECTION.exec(formatRepository(repository))?.[1];
}

/** The root stays in `path`, since on another server the same word is a group's name. */
function pathsOverSsh({ transport, path }: Repository, root: string | undefined): string[] {
  if (transport !== "http") return [path];
  if (root === undefined) return [path, path.replace(USUAL_ROOT, "")];
  return path.startsWith(root) ? [path.slice(root.length)] : [];
}

function local(path: string | undefined): Repository | undefined {
  if (path === undefined || /\p{C}/u.test(path) || path.split("/").includes("..")) return undefined;
  const bare = posix.resolve(path).replace(/\/?\.git$/, "");
  return bare ? { transport: "file", host: "", hostname: "", port: undefined, path: bare } : undefined;
}

function segmentsOf(path: string): string[] | undefined {
  const segments = path
    .replace(/\/?(?:\.git)?\/*$/i, "")
    .split("/")
    .filter((segment) => segment !== "")
    // Only ASCII: the lower case of the Kelvin sign is a plain k.
    .map((segment) => decoded(segment)?.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()) ?? "");
  return segments.length > 0 && segments.every((segment) => SEGMENT.test(segment)) ? segments : undefined;
}

function decoded(text: string): string | undefined {
  try {
    return decodeURIComponent(text);
  } catch {
    return undefined;
  }
}

/** Azure DevOps has several forms, which all become `dev.azure.com/ORGANISATION/PROJECT/_git/NAME`. */
function canonical(name: string, path: string): Pick<Repository, "hostname" | "path"> {
  const hostname = OTHER_NAMES.get(name) ?? name;
  const organisation = /^([^.]+)\.visualstudio\.com$/.exec(hostname)?.[1];
  if (organisation) return canonical("dev.azure.com", `${organisation}/${path.replace(/^defaultcollection\//, "")}`);
  if (PUBLIC_FORGES.has(hostname)) return { hostname, path };
  // These are views of one repository with fewer or more refs, also on a server of one's own.
  const plain = path.replace(/(\/_git|^v3\/[^/]+\/[^/]+)\/_(?:optimized|full)(?=\/[^/]+$)/, "$1");
  if (hostname !== "dev.azure.com") return { hostname, path: plain };
  return {
    hostname,
    path: plain
      .replace(/^v3\/([^/]+\/[^/]+)\/([^/]+)$/, "$1/_git/$2")
      // A repository that has its project's name may leave the project out.
      .replace(/^([^/]+)\/_git\/([^/]+)$/, "$1/$2/_git/$2"),
  };
}
