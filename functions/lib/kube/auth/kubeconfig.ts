import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from "js-yaml";
import * as z from "zod";
import { describeIssue, Problem } from "../../errors.ts";
import { listOf, struct, text } from "../fields.ts";

// We parse kubeconfigs ourselves: the client library drops keys that kubectl reads, refuses unused entries,
// and reads the files that they name.

/** kubectl reads YAML 1.1, where `yes` and `off` are booleans. */
const flag = z
  .union([z.boolean(), z.stringbool({ truthy: ["yes", "y", "on"], falsy: ["no", "n", "off"] })])
  .nullish()
  .transform((value) => value ?? false);

export const clusterSchema = struct({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  "disable-compression": flag,
  extensions: listOf(z.object({ name: text, extension: z.unknown().optional() })),
});

const pluginSchema = z.object({
  apiVersion: text,
  command: text,
  args: listOf(text),
  env: listOf(z.object({ name: text, value: text })),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: flag,
});

export const userSchema = struct({
  token: text,
  tokenFile: text,
  /** The client library's spelling, which kubectl ignores. Read only so that a secret with it is refused. */
  "token-file": text,
  username: text,
  password: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  as: text,
  "as-uid": text,
  "as-groups": listOf(text),
  "as-user-extra": z.record(z.string(), listOf(text)).nullish(),
  "auth-provider": z.looseObject({}).nullish(),
  exec: pluginSchema.nullish(),
});

function namedOnce<T extends { name: string }>(entry: z.ZodType<T>): z.ZodType<T[]> {
  return listOf(entry).refine(
    (entries) => new Set(entries.map(({ name }) => name)).size === entries.length,
    "two entries have the same name",
  );
}

const kubeconfigSchema = struct({
  "current-context": text,
  clusters: namedOnce(z.object({ name: text, cluster: clusterSchema })),
  users: namedOnce(z.object({ name: text, user: userSchema })),
  contexts: namedOnce(z.object({ name: text, context: struct({ cluster: text, user: text }) })),
});

export type Kubeconfig = z.output<typeof kubeconfigSchema>;
export type ClusterEntry = z.output<typeof clusterSchema>;
export type UserEntry = z.output<typeof userSchema>;
export type Plugin = z.output<typeof pluginSchema>;

/** One context of a kubeconfig, with the entries that it names. */
export interface KubeContext {
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
}

export interface KubeconfigSource {
  read(): Promise<KubeContext>;
  /** How long the kubeconfig is cached, unless the server refuses its credential. */
  readonly keepMs: number;
}

/** As in kubectl, no credential is sent without TLS. */
export function takesCredential(cluster: ClusterEntry): boolean {
  return new URL(cluster.server).protocol === "https:";
}

export function unreadableKubeconfig(origin: string, cause: string | undefined): Problem {
  return new Problem(`cannot read the kubeconfig ${origin} (${cause}); give one that kubectl accepts`);
}

export function parseKubeconfig(origin: string, source: string): Kubeconfig {
  const parsed = kubeconfigSchema.safeParse(firstDocument(origin, source));
  if (!parsed.success) throw unreadableKubeconfig(origin, describeIssue(parsed.error));
  return parsed.data;
}

function firstDocument(origin: string, source: string): unknown {
  try {
    // With `json`, the later of two equal keys wins, as in kubectl.
    return loadAll(source, { schema: CORE_SCHEMA.withTags(mergeTag), json: true })[0];
  } catch (error) {
    // A YAML error quotes the lines around it, tokens included, so only its place is kept.
    const mark = error instanceof YAMLException ? error.mark : undefined;
    throw unreadableKubeconfig(origin, `invalid YAML${mark ? ` near line ${mark.line + 1}` : ""}`);
  }
}

export function contextIn({ contexts, clusters, users }: Kubeconfig, name: string): KubeContext {
  const context = contexts.find((entry) => entry.name === name)?.context;
  if (!context) {
    const cause = name ? `has no context "${name}"` : "has no current context";
    const names = contexts.map((entry) => entry.name).join(", ");
    throw new Problem(`the kubeconfig ${cause}; ${names ? `pass --context with one of: ${names}` : "it defines none"}`);
  }
  const fault = (cause: string): Problem => new Problem(`the kubeconfig's context "${name}" ${cause}`);

  const cluster = clusters.find((entry) => entry.name === context.cluster)?.cluster;
  if (!cluster) throw fault(`names the cluster "${context.cluster}", which is not defined`);
  const protocol = URL.parse(cluster.server)?.protocol;
  if (protocol !== "https:" && protocol !== "http:") throw fault("has no https:// server; fix its cluster entry");

  const user = users.find((entry) => entry.name === context.user)?.user;
  if (!user && context.user && takesCredential(cluster)) {
    throw fault(`names the user "${context.user}", which is not defined`);
  }
  const ambiguity = user && ambiguityIn(user);
  if (ambiguity) throw fault(`has a user with ${ambiguity}; fix its user entry`);
  return { cluster, user: user ?? userSchema.parse({}) };
}

/** kubectl refuses these too. A guess could authenticate as the wrong user. */
function ambiguityIn(user: UserEntry): string | undefined {
  if ((user.token || user.tokenFile) && user.username) return "both a token and a username";
  if (user.exec && user["auth-provider"]) return "both exec and auth-provider";
  if (user.exec && !user.exec.command) return "an exec that has no command";
  const details = user["as-uid"] || user["as-groups"].length > 0 || Object.keys(user["as-user-extra"] ?? {}).length > 0;
  return details && !user.as ? 'as-uid, as-groups or as-user-extra but no "as"' : undefined;
}
