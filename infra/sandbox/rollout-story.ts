import { execFile } from "node:child_process";
import { join } from "node:path";
import { FLEET_CONFIG_NAME } from "../../functions/lib/fleet/fleet-config.ts";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import { FLEET_ROLLOUT } from "../../functions/lib/record/fleet-rollout.ts";
import { styleOf } from "../cli/output/terminal.ts";
import type { Manifest } from "./admin.ts";
import * as make from "./manifests.ts";
import type { Receiver } from "./receiver.ts";
import { gitJob, jobFailure, liveRelease, registeredCluster } from "./rollouts.ts";
import type { Sandbox } from "./sandbox.ts";
import { until } from "./until.ts";

const RECORDS = { apiVersion: `${FLEET_ROLLOUT.group}/${FLEET_ROLLOUT.version}`, kind: FLEET_ROLLOUT.kind };
export const STORES = "fleet-stores";
const CLUSTERS = ["canary", "lisbon", "oslo"];
const [FIRST, CRASHING, FIX, BROKEN] = [
  "9b2e41d07c55a3f8e6d1c0b49a7f3e2d5c8b6a10",
  "48f770cbf334d1a9e07b52c6f83d4a1b9e6c2f05",
  "c07d3a915be2f4680d1e7a9c3b5f2e8d4a6c1b70",
  "4f1c9e2ab37d60c8e5f91a2b3c4d5e6f708192a3",
];

const { bold, dim } = styleOf(process.stdout).colors;
const releaseOf = (commit: string): Parameters<typeof liveRelease>[0] => ({
  workspace: STORES,
  repo: "checkout",
  clusters: CLUSTERS,
  commit,
});

/** The demo's rollouts. It plays Fleet's part, with the statuses that Fleet writes, and asks both kubectl and us. */
export class RolloutStory {
  readonly #sandbox: Sandbox;
  readonly #executable: string;
  readonly #receiver: Receiver;

  constructor(sandbox: Sandbox, executable: string, receiver: Receiver) {
    this.#sandbox = sandbox;
    this.#executable = executable;
    this.#receiver = receiver;
  }

  /** A commit crashes on the canary. Fleet holds it back from the stores, and labels their deployments with it all the same. */
  async heldCanary(): Promise<void> {
    const { admin } = this.#sandbox;
    const clusters = CLUSTERS.flatMap((name) => [
      make.namespace(make.clusterNamespace(STORES, name)),
      registeredCluster(STORES, name),
    ]);
    const settings = {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { namespace: STORES, name: FLEET_CONFIG_NAME },
      data: { config: "{}" },
    };
    await admin.create(make.namespace(STORES), settings, ...clusters, ...liveRelease(releaseOf(FIRST)).toReversed());
    await until("the record", async () => (await admin.list(RECORDS)).length > 0);

    const [repo, bundle, canary, ...stores] = liveRelease(releaseOf(CRASHING));
    const conditions = [{ type: "Ready", status: "False" }];
    const crash = { kind: "Deployment", namespace: "checkout", name: "web", summary: { message: ["Available: 0/1"] } };
    const partition = (name: string, count: number): JsonObject => ({
      name,
      count,
      maxUnavailable: 0,
      summary: { desiredReady: count },
    });
    await this.#become(repo, { conditions });
    await this.#become(bundle, {
      conditions,
      summary: { ready: 0, notReady: 1, waitApplied: 2 },
      unavailablePartitions: 1,
      partitions: [{ ...partition("canary", 1), unavailable: 1 }, partition("stores", 2)],
    });
    if (canary) await this.#become(canary, { ready: false, nonReadyStatus: [crash], conditions });
    for (const store of stores) await admin.label(store, { [COMMIT_LABEL]: CRASHING });

    const short = CRASHING.slice(0, 7);
    console.log(
      `\n${bold(`Commit ${short} crashes on the canary, and never reaches the stores. Fleet calls them Ready at it`)}`,
    );
    await this.#ask("kubectl", `get bundledeployments -A`);
    await this.#ask("fleet-status", `wait checkout --revision ${short} --timeout 0`);
    await this.#ask("fleet-status", "show checkout");
  }

  /** The fix goes live, and then a commit's git Job fails. */
  async toldFailure(): Promise<void> {
    const { admin } = this.#sandbox;
    const [repo, bundle, ...deployments] = liveRelease(releaseOf(FIX));
    await this.#become(repo);
    for (const deployment of deployments) await this.#become(deployment, { nonReadyStatus: null, conditions: null });
    await this.#become(bundle, {
      conditions: null,
      unavailablePartitions: null,
      summary: { ready: 3, notReady: null, waitApplied: null },
    });
    await this.#receiver.heard(({ type, subject }) => subject === FIX && type === "fleet-status.rollout.live");

    const failure = jobFailure(BROKEN, "app/fleet.yaml: line 2: did not find expected node content");
    await admin.create({ ...gitJob(releaseOf(BROKEN)), status: failure.job });
    await admin.patchStatus(repo, failure.repo);
    const { type, data } = await this.#receiver.heard((event) => event.type === "fleet-status.rollout.failed");

    console.log(
      `\n${bold("A fix goes live. The next commit's git Job fails, Fleet says Ready, and a webhook is told")}`,
    );
    await this.#ask("kubectl", `wait gitrepo/checkout -n ${STORES} --for=condition=Ready`);
    await this.#ask("fleet-status", "history checkout");
    console.log(`  A signed notification has arrived: ${bold(type)}`);
    console.log(
      `    ${data.name} at ${data.revision?.slice(0, 7)}: ${data.reason}\n    last good: ${data.lastLive?.revision.slice(0, 7)}`,
    );
  }

  /** Brings an object to what the manifest says, with these changes to its status. */
  async #become(manifest: Manifest, changes: JsonObject = {}): Promise<void> {
    const { admin } = this.#sandbox;
    await admin.patch(manifest, { metadata: { labels: manifest.metadata.labels }, spec: manifest.spec });
    await admin.patchStatus(manifest, { ...(manifest.status as JsonObject), ...changes });
  }

  #run(name: "kubectl" | "fleet-status", args: string): Promise<{ text: string; code: unknown }> {
    const { binaries, folder } = this.#sandbox;
    const [program, ...first] =
      name === "kubectl" ? [join(binaries, name), "--cache-dir", folder] : [process.execPath, this.#executable];
    const words = [...first, ...args.split(" "), "--kubeconfig", this.#sandbox.kubeconfig()];
    return new Promise((resolve) => {
      execFile(program, words, (error, stdout, stderr) => resolve({ text: stdout + stderr, code: error?.code ?? 0 }));
    });
  }

  async #ask(name: "kubectl" | "fleet-status", args: string): Promise<void> {
    const { text, code } = await this.#run(name, args);
    console.log(`  $ ${name} ${args}\n${text.replace(/^(?=.)/gm, "    ")}    ${dim(`exit ${code}`)}`);
  }
}
