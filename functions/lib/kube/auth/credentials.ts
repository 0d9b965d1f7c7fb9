import type http from "node:http";
import { isDeepStrictEqual } from "node:util";
import { Problem } from "../../errors.ts";
import { parseProxy, proxyFor } from "../proxy/environment.ts";
import { isSameCluster, withFilesRead } from "./context.ts";
import { type KubeContext, type KubeconfigSource, type Plugin, takesCredential } from "./kubeconfig.ts";
import { type PluginCredential, runPlugin } from "./plugin.ts";
import { type RequestOptions, requestOptions } from "./request-options.ts";

export interface Credential {
  readonly server: URL;
  readonly proxy: URL | undefined;
  readonly options: RequestOptions;
}

/** Keeps the credential for one cluster fresh: once for all concurrent requests, over one keep-alive agent. */
export class Credentials {
  readonly #source: KubeconfigSource;
  #context: KubeContext | undefined;
  #issued: { plugin: Plugin; credential: PluginCredential } | undefined;
  #pool: { agent: http.Agent; identity: string } | undefined;
  #current: Promise<Credential> | undefined;
  /** Infinite while a credential is being made. */
  #goodUntil = 0;

  constructor(source: KubeconfigSource) {
    this.#source = source;
  }

  get(): Promise<Credential> {
    if (!this.#current || Date.now() > this.#goodUntil) {
      this.#goodUntil = Infinity;
      this.#current = this.#make(!this.#current).then(
        (credential) => {
          const expiry = this.#issued?.credential.expirationTimestamp ?? Infinity;
          this.#goodUntil = Math.min(Date.now() + this.#source.keepMs, expiry);
          return credential;
        },
        (error: unknown) => {
          this.#goodUntil = 0;
          throw error;
        },
      );
    }
    return this.#current;
  }

  drop(): void {
    // Many requests can fail on one credential; its replacement is made once.
    if (this.#goodUntil === Infinity) return;
    this.#current = undefined;
    this.#issued = undefined;
  }

  async #make(refused: boolean): Promise<Credential> {
    this.#context = await this.#reread().catch((error: unknown) => {
      // Keep the last good kubeconfig while the server accepts its credential, or its plugin can issue another.
      if (this.#context && (!refused || pluginOf(this.#context))) return this.#context;
      throw error;
    });
    const context = await this.#withPluginRun(this.#context);
    const server = new URL(context.cluster.server);
    const proxyUrl = context.cluster["proxy-url"];
    const proxy = proxyUrl ? parseProxy("the kubeconfig's proxy-url", proxyUrl) : proxyFor(server);
    const options = await requestOptions(context, proxy);
    return { server, proxy, options: { ...options, agent: this.#pooled(context, options.agent) } };
  }

  /** Refuses a kubeconfig that now describes another cluster, so that its credential is never sent to ours. */
  async #reread(): Promise<KubeContext> {
    const context = await withFilesRead(await this.#source.read());
    if (!this.#context || isSameCluster(this.#context.cluster, context.cluster)) return context;
    throw new Problem(
      `cannot renew the credential for ${new URL(this.#context.cluster.server).origin}: ` +
        "the kubeconfig now describes another cluster; restore it, or restart to use the other",
    );
  }

  /** A plugin can prompt, so it runs again only when its credential has expired or was refused. */
  async #withPluginRun(context: KubeContext): Promise<KubeContext> {
    const plugin = pluginOf(context);
    const expired = Date.now() > (this.#issued?.credential.expirationTimestamp ?? Infinity);
    if (expired || !isDeepStrictEqual(plugin, this.#issued?.plugin)) this.#issued = undefined;
    if (!plugin) return context;

    this.#issued ??= { plugin, credential: await runPlugin(plugin, context.cluster) };
    const { token, clientCertificateData, clientKeyData } = this.#issued.credential;
    const user = {
      ...context.user,
      token,
      "client-certificate-data": Buffer.from(clientCertificateData).toString("base64"),
      "client-key-data": Buffer.from(clientKeyData).toString("base64"),
    };
    return { ...context, user };
  }

  /** Keeps the first agent, and so its connections, for as long as its TLS identity holds. */
  #pooled({ cluster, user }: KubeContext, agent: http.Agent): http.Agent {
    const identity = [cluster["certificate-authority-data"], user["client-certificate-data"]].join("\n");
    if (this.#pool?.identity !== identity) this.#pool = { agent, identity };
    return this.#pool.agent;
  }
}

/** As in kubectl, any other credential wins over a plugin. */
function pluginOf({ cluster, user }: KubeContext): Plugin | undefined {
  const hasOther = user.token || user.username || user["client-certificate-data"];
  return hasOther || !takesCredential(cluster) ? undefined : (user.exec ?? undefined);
}
