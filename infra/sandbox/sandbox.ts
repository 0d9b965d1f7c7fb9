import { generateKeyPairSync, randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import getPort from "get-port";
import { Admin, httpsExchange } from "./admin.ts";
import { controlPlaneBinaries } from "./binaries.ts";
import { onCleanup } from "./cleanup.ts";
import { CRD_TYPE, untilServed } from "./crds.ts";
import { Program } from "./program.ts";

export const LOOPBACK = "127.0.0.1";

/** All have every right. Separate users let the audit log tell whose request is whose; the admin's are not logged. */
const USERS = ["admin", "fleet-status", "fleet"] as const;
type User = (typeof USERS)[number];

const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  rules: [{ level: "None", users: ["admin", "system:apiserver"] }, { level: "Metadata" }],
};

export function freePort(): Promise<number> {
  return getPort({ host: LOOPBACK });
}

/** A real etcd and kube-apiserver on loopback, with no controllers. They and their folder go when this process does. */
export class Sandbox {
  readonly folder = mkdtempSync(join(tmpdir(), "fleet-status-"));
  readonly auditLog = join(this.folder, "audit.log");
  readonly tokens = Object.fromEntries(USERS.map((user) => [user, randomUUID()])) as Record<User, string>;
  readonly binaries: string;
  readonly server: string;
  readonly #etcdUrl: string;
  readonly #removeFolder = onCleanup(() => rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 }));
  #etcd: Program | undefined;
  #apiServer: Program | undefined;
  #admin: Admin | undefined;

  private constructor(binaries: string, apiPort: number, etcdPort: number) {
    this.binaries = binaries;
    this.server = `https://${LOOPBACK}:${apiPort}`;
    this.#etcdUrl = `http://${LOOPBACK}:${etcdPort}`;
  }

  static async start(): Promise<Sandbox> {
    const sandbox = new Sandbox(await controlPlaneBinaries(), await freePort(), await freePort());
    try {
      sandbox.#writeSecrets();
      await sandbox.#startEtcd();
      await sandbox.startApiServer();
      return sandbox;
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
  }

  /** The server makes its own certificate at its first start. */
  get ca(): string {
    return readFileSync(join(this.folder, "apiserver.crt"), "utf8");
  }

  get admin(): Admin {
    this.#admin ??= new Admin(httpsExchange(this.server, this.ca, this.tokens.admin));
    return this.#admin;
  }

  get apiServerPid(): number | undefined {
    return this.#apiServer?.pid;
  }

  get etcdPid(): number | undefined {
    return this.#etcd?.pid;
  }

  /** Writes a kubeconfig for a token, and returns its path. */
  kubeconfig(token = this.tokens["fleet-status"]): string {
    const cluster = { server: this.server, "certificate-authority-data": Buffer.from(this.ca).toString("base64") };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "sandbox",
      clusters: [{ name: "sandbox", cluster }],
      users: [{ name: "sandbox", user: { token } }],
      contexts: [{ name: "sandbox", context: { cluster: "sandbox", user: "sandbox" } }],
    };
    return this.#write(`kubeconfig-${randomUUID().slice(0, 8)}`, JSON.stringify(config));
  }

  async startApiServer(flags: readonly string[] = []): Promise<void> {
    const file = (name: string): string => join(this.folder, name);
    this.#apiServer = new Program(join(this.binaries, "kube-apiserver"), [
      `--etcd-servers=${this.#etcdUrl}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${new URL(this.server).port}`,
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.0.0.0/24",
      `--cert-dir=${this.folder}`,
      "--authorization-mode=RBAC",
      `--token-auth-file=${file("tokens.csv")}`,
      `--service-account-issuer=${this.server}`,
      `--service-account-key-file=${file("service-account.key")}`,
      `--service-account-signing-key-file=${file("service-account.key")}`,
      `--audit-policy-file=${file("audit-policy.json")}`,
      `--audit-log-path=${this.auditLog}`,
      "--audit-log-maxsize=10000",
      ...flags,
    ]);
    await this.#apiServer.ready(async () => {
      // A new client each time: the certificate may be half written.
      const { status } = await httpsExchange(this.server, this.ca, this.tokens.admin)("GET", "/readyz");
      return status === 200;
    });
  }

  async stopApiServer(): Promise<void> {
    await this.#apiServer?.stop();
  }

  /** Stops both servers and starts them again. In between, etcd's folder can be copied or replaced. */
  async restart(meanwhile?: () => void): Promise<void> {
    await this.stopApiServer();
    await this.#etcd?.stop();
    meanwhile?.();
    await this.#startEtcd();
    await this.startApiServer();
    await untilServed(this.admin, await this.admin.list(CRD_TYPE));
  }

  async stop(): Promise<void> {
    await this.stopApiServer();
    await this.#etcd?.stop();
    this.#removeFolder();
  }

  async #startEtcd(): Promise<void> {
    const peerUrl = `http://${LOOPBACK}:${await freePort()}`;
    const args = [
      `--data-dir=${join(this.folder, "etcd")}`,
      `--listen-client-urls=${this.#etcdUrl}`,
      `--advertise-client-urls=${this.#etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
    ];
    // etcd 3.4 refuses to start on arm64 without this.
    const env = { ...process.env, ...(process.arch === "arm64" && { ETCD_UNSUPPORTED_ARCH: "arm64" }) };
    this.#etcd = new Program(join(this.binaries, "etcd"), args, env);
    await this.#etcd.ready(async () => (await fetch(`${this.#etcdUrl}/health`)).ok);
  }

  #writeSecrets(): void {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    this.#write("service-account.key", privateKey.export({ type: "sec1", format: "pem" }));
    this.#write("tokens.csv", USERS.map((user) => `${this.tokens[user]},${user},${user},system:masters\n`).join(""));
    this.#write("audit-policy.json", JSON.stringify(AUDIT_POLICY));
  }

  #write(name: string, content: string | Buffer): string {
    const path = join(this.folder, name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }
}
