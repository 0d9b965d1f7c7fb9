import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { messageOf } from "../../functions/lib/errors.ts";
import { quitOnClosedPipe, styleOf } from "../cli/output/terminal.ts";
import { capiCrd, FLEET_CRDS, installCrds } from "./crds.ts";
import * as make from "./manifests.ts";
import { Program } from "./program.ts";
import { gitJob, jobFailure, liveRelease, registeredCluster } from "./rollouts.ts";
import { Sandbox } from "./sandbox.ts";
import { allStories, stage } from "./stories.ts";
import { play } from "./story.ts";

const WORKSPACE = "fleet-default";
const EXECUTABLE = fileURLToPath(new URL("../../dist/fleet-status.js", import.meta.url));

const { bold, dim, green } = styleOf(process.stdout).colors;

/** Plays a push whose Job fails, and asks both Fleet and us whether it is deployed. */
async function failedRollout(sandbox: Sandbox): Promise<void> {
  const { admin } = sandbox;
  const [workspace, clusters] = ["fleet-stores", ["berlin", "lisbon", "oslo"]];
  const release = { workspace, clusters, repo: "checkout", commit: "9b2e41d07c55a3f8e6d1c0b49a7f3e2d5c8b6a10" };
  const commit = "4f1c9e2ab37d60c8e5f91a2b3c4d5e6f708192a3";
  const [repo, ...deployed] = liveRelease(release);
  const failure = jobFailure(commit, "app/fleet.yaml: line 2: did not find expected node content");
  await admin.create(
    make.namespace(workspace),
    ...clusters.flatMap((name) => [
      make.namespace(make.clusterNamespace(workspace, name)),
      registeredCluster(workspace, name),
    ]),
    repo,
    ...deployed,
    { ...gitJob({ ...release, commit }), status: failure.job },
  );
  await admin.patchStatus(repo, failure.repo);

  const kubeconfig = ["--kubeconfig", sandbox.kubeconfig()];
  const programs = {
    kubectl: [join(sandbox.binaries, "kubectl"), "--cache-dir", sandbox.folder],
    "fleet-status": [process.execPath, EXECUTABLE],
  } as const;
  const ask = (name: keyof typeof programs, question: string): void => {
    const [program, ...first] = programs[name];
    const args = `${question} -n ${workspace}`;
    const { stdout, stderr, status } = spawnSync(program, [...first, ...args.split(" "), ...kubeconfig], {
      encoding: "utf8",
    });
    console.log(`  $ ${name} ${args}\n${(stdout + stderr).replace(/^(?=.)/gm, "    ")}    ${dim(`exit ${status}`)}`);
  };
  console.log(`\n${bold("A commit's git Job fails. Fleet calls the rollout Ready, and we do not")}`);
  ask("kubectl", "wait gitrepo/checkout --for=condition=Ready");
  ask("fleet-status", `wait checkout --revision ${commit.slice(0, 7)}`);
  ask("fleet-status", "show checkout");
}

async function demo({ keep }: { keep?: boolean }): Promise<void> {
  console.log("Starting etcd, kube-apiserver and `fleet-status run` on loopback.");
  const sandbox = await Sandbox.start();
  await installCrds(sandbox.admin, [...FLEET_CRDS, capiCrd()]);
  await sandbox.admin.create(...stage(WORKSPACE));
  const run = new Program(process.execPath, [EXECUTABLE, "run", "--kubeconfig", sandbox.kubeconfig()]);
  await run.ready(async () => run.output.includes('"msg":"watching"'));

  await failedRollout(sandbox);
  for (const story of allStories(WORKSPACE)) {
    console.log(`\n${bold(story.title)}`);
    for await (const { change, before, after, ms } of play(sandbox.admin, story)) {
      console.log(`  ${change} ${dim(`(${Math.round(ms)} ms)`)}\n    before  ${before}\n    after   ${green(after)}`);
    }
  }

  if (keep) {
    console.log(`
The sandbox and \`fleet-status run\` stay up until Ctrl-C. In another terminal:
  export KUBECONFIG=${sandbox.kubeconfig(sandbox.tokens.admin)}
  ${join(sandbox.binaries, "kubectl")} get clustergroups,gitrepos -A
  npx fleet-status show -n fleet-stores`);
  } else {
    await run.stop();
    await sandbox.stop();
  }
}

quitOnClosedPipe();
await new Command("npm run demo --")
  .description("Plays a failed rollout and some repairs against a real API server.")
  .option("--keep", "stay up afterwards, and print a KUBECONFIG")
  .action(demo)
  .parseAsync()
  .catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    process.exit(1);
  });
