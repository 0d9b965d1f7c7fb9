import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { messageOf } from "../../functions/lib/errors.ts";
import { quitOnClosedPipe, styleOf } from "../cli/output/terminal.ts";
import { capiCrd, FLEET_CRDS, installCrds, RECORD_CRD } from "./crds.ts";
import { Program } from "./program.ts";
import { startReceiver } from "./receiver.ts";
import { RolloutStory, STORES } from "./rollout-story.ts";
import { Sandbox } from "./sandbox.ts";
import { allStories, stage } from "./stories.ts";
import { play } from "./story.ts";

const WORKSPACE = "fleet-default";
const EXECUTABLE = fileURLToPath(new URL("../../dist/fleet-status.js", import.meta.url));

const { bold, dim, green } = styleOf(process.stdout).colors;

async function demo({ keep }: { keep?: boolean }): Promise<void> {
  console.log("Starting etcd, kube-apiserver and `fleet-status run` on loopback.");
  const sandbox = await Sandbox.start();
  await installCrds(sandbox.admin, [...FLEET_CRDS, capiCrd(), RECORD_CRD]);
  await sandbox.admin.create(...stage(WORKSPACE));
  const [receiver, destinations] = [await startReceiver(), join(sandbox.folder, "destinations.json")];
  await writeFile(destinations, JSON.stringify({ destinations: [receiver.destination] }));
  const run = new Program(process.execPath, [
    EXECUTABLE,
    "run",
    "--notify",
    destinations,
    "--kubeconfig",
    sandbox.kubeconfig(),
  ]);
  await run.ready(async () => run.output.includes('"msg":"watching"'));

  for (const story of allStories(WORKSPACE)) {
    console.log(`\n${bold(story.title)}`);
    for await (const { change, before, after, ms } of play(sandbox.admin, story)) {
      console.log(`  ${change} ${dim(`(${Math.round(ms)} ms)`)}\n    before  ${before}\n    after   ${green(after)}`);
    }
  }

  await new RolloutStory(sandbox, EXECUTABLE, receiver).play();

  if (keep) {
    console.log(`
The sandbox and \`fleet-status run\` stay up until Ctrl-C. In another terminal:
  export KUBECONFIG=${sandbox.kubeconfig(sandbox.tokens.admin)}
  ${join(sandbox.binaries, "kubectl")} get fleetrollouts -A
  npx fleet-status show -n ${STORES}`);
  } else {
    await run.stop();
    await sandbox.stop();
  }
}

quitOnClosedPipe();
await new Command("npm run demo --")
  .description("Plays some repairs, a failed commit and its rollback against a real API server.")
  .option("--keep", "stay up afterwards, and print a KUBECONFIG")
  .action(demo)
  .parseAsync()
  .catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    process.exit(1);
  });
