import { execFile } from "node:child_process";
import { join } from "node:path";
import { FLEET_CONFIG_NAME } from "../../functions/lib/fleet/fleet-config.ts";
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
const CLUSTERS = ["berlin", "lisbon", "oslo"];
const [FIRST, GOOD, BROKEN] = [
  "c07d3a915be2f4680d1e7a9c3b5f2e8d4a6c1b70",
  "9b2e41d07c55a3f8e6d1c0b49a7f3e2d5c8b6a10",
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

  async play(): Promise<void> {
    await this.#goLive();
    await this.#fail();
    await this.#rollBack();
    console.log(`\n${bold("The history has it all")}`);
    await this.#ask("fleet-status", "history checkout");
  }

  async #goLive(): Promise<void> {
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
    await until("the record", async () =>
      (await admin.list(RECORDS)).some(({ metadata }) => metadata.namespace === STORES),
    );
    await this.#deploy(GOOD);
    await this.#heard("live", GOOD);
  }

  async #fail(): Promise<void> {
    const { admin } = this.#sandbox;
    const failure = jobFailure(BROKEN, "app/fleet.yaml: line 2: did not find expected node content");
    await admin.create({ ...gitJob(releaseOf(BROKEN)), status: failure.job });
    await admin.patchStatus(liveRelease(releaseOf(BROKEN))[0], failure.repo);
    const { type } = await this.#heard("failed", BROKEN);

    console.log(`\n${bold("A commit's git Job fails. Fleet says Ready, and we say what to do")}`);
    await this.#ask("kubectl", `wait gitrepo/checkout -n ${STORES} --for=condition=Ready`);
    await this.#ask("fleet-status", `wait checkout --revision ${BROKEN.slice(0, 7)} --timeout 0`);
    console.log(`  A signed notification has arrived: ${bold(type)}`);
  }

  async #rollBack(): Promise<void> {
    const { admin } = this.#sandbox;
    const [repo] = liveRelease(releaseOf(GOOD));
    console.log(`\n${bold("Roll back to the last good commit")}`);
    const { revision } = JSON.parse((await this.#run("fleet-status", "show checkout -o json")).text).lastLive;
    const patch = JSON.stringify({ spec: { branch: null, revision } });
    await this.#ask("kubectl", `patch gitrepo/checkout -n ${STORES} --type merge -p ${patch}`);
    await admin.delete(gitJob(releaseOf(BROKEN)));
    await admin.patchStatus(repo, { ...(repo.status as JsonObject), observedGeneration: 2, gitJobStatus: null });
    await this.#ask("fleet-status", `wait checkout --revision ${revision.slice(0, 7)}`);
    await this.#receiver.heard(({ type, rollback }) => rollback && type.endsWith(".live"));
  }

  async #deploy(commit: string): Promise<void> {
    for (const object of liveRelease(releaseOf(commit))) await this.#become(object);
  }

  #heard(event: string, commit: string): ReturnType<Receiver["heard"]> {
    return this.#receiver.heard(({ type, subject }) => type === `fleet-status.rollout.${event}` && subject === commit);
  }

  /** Brings an object to what the manifest says. */
  async #become(manifest: Manifest): Promise<void> {
    const { admin } = this.#sandbox;
    await admin.patch(manifest, { metadata: { labels: manifest.metadata.labels }, spec: manifest.spec });
    await admin.patchStatus(manifest, manifest.status as JsonObject);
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
    const typed = args.replace(/\{.*\}/, "'$&'");
    console.log(`  $ ${name} ${typed}\n${text.replace(/^(?=.)/gm, "    ")}    ${dim(`exit ${code}`)}`);
  }
}
