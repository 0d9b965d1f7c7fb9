import type http from "node:http";
import type https from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { codeOf, Problem } from "../errors.ts";

/** Gives a new KubeConfig each time, since an old one caches its plugin's token. */
export type KubeConfigSource = () => Promise<KubeConfig>;

export interface Credential {
  readonly server: URL;
  readonly options: https.RequestOptions & { agent: http.Agent };
}

/** As often as client-go rereads a rotating token file. */
const REAPPLY_AFTER_MS = 60_000;
const RELOAD_AFTER_MS = 10 * 60_000;
const IDLE_SOCKET_MS = 30_000;

/** Turns a kubeconfig into request options: once for all concurrent requests, over one keep-alive agent. */
export class Credentials {
  readonly #source: KubeConfigSource;
  #config?: { value: KubeConfig; loadedAt: number };
  #current?: { value: Promise<Credential>; madeAt: number };
  #pool?: { agent: http.Agent; identity: string };
  #renewing = false;

  constructor(source: KubeConfigSource) {
    this.#source = source;
  }

  get(): Promise<Credential> {
    if (!this.#current || Date.now() - this.#current.madeAt > REAPPLY_AFTER_MS) {
      const value = this.#make();
      this.#current = { value, madeAt: Date.now() };
      value.catch(() => this.#forget());
    }
    return this.#current.value;
  }

  drop(): void {
    // Many requests can fail on one credential; its replacement is made once.
    if (this.#renewing && this.#current) return;
    this.#renewing = true;
    this.#forget();
  }

  #forget(): void {
    this.#config = undefined;
    this.#current = undefined;
  }

  async #make(): Promise<Credential> {
    if (!this.#config || Date.now() - this.#config.loadedAt > RELOAD_AFTER_MS) {
      this.#config = { value: await this.#source(), loadedAt: Date.now() };
    }
    const config = this.#config.value;
    const server = serverOf(config);
    const options: https.RequestOptions = { headers: {}, timeout: IDLE_SOCKET_MS };
    await config.applyToHTTPSOptions(options).catch((error: unknown) => {
      throw credentialProblem(config, error);
    });
    this.#renewing = false;
    return {
      server,
      options: { headers: options.headers, auth: options.auth, agent: this.#agentFor(server, options) },
    };
  }

  /** KubeConfig makes a new agent for each call. Keep the first, for as long as its TLS identity holds. */
  #agentFor(server: URL, options: https.RequestOptions): http.Agent {
    const identity = [server.origin, options.ca, options.cert, options.key].join("\n");
    if (this.#pool?.identity !== identity) {
      this.#pool = { agent: Object.assign(options.agent as http.Agent, { keepAlive: true }), identity };
    }
    return this.#pool.agent;
  }
}

function serverOf(config: KubeConfig): URL {
  const cluster = config.getCurrentCluster();
  const server = URL.canParse(cluster?.server ?? "") ? new URL(cluster?.server ?? "") : undefined;
  if (server?.protocol === "https:" || (server?.protocol === "http:" && cluster?.skipTLSVerify)) return server;
  throw new Problem(
    `the kubeconfig's context "${config.getCurrentContext()}" has no https:// server; ` +
      "fix its cluster entry (an http:// server needs insecure-skip-tls-verify: true)",
  );
}

/** The library's own messages can quote a plugin's output, and so a token. */
function credentialProblem(config: KubeConfig, error: unknown): Problem {
  const plugin: unknown = config.getCurrentUser()?.exec?.command;
  const { path } = error as { path?: string };
  const cause = [codeOf(error), path].filter(Boolean).join(" ");
  const subject = plugin
    ? `the kubeconfig's credential plugin "${plugin}" failed`
    : "cannot load the kubeconfig's credentials";
  return new Problem(
    `${subject}${cause && ` (${cause})`}; check that "kubectl get namespaces" works with this kubeconfig`,
  );
}
