import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";
import { succeed } from "../support/cli.ts";
import { hasRealCrds, startSandbox } from "../support/control-plane.ts";
import { withoutFleet } from "../support/fleet.ts";
import { packages, sweeps } from "./functions.ts";
import { besideFleet, latency } from "./latency.ts";
import { backfill, checkFiles } from "./reading.ts";
import { Site } from "./site.ts";
import { forwarding, rollout } from "./watching.ts";

const SITE_PARTS = ["backfill", "files", "rollout", "forward", "sweeps"];
const { large, soak, only } = new Command("npm run bench --")
  .option("--large", "2,000 clusters with 50,000 BundleDeployments, instead of 500 with 5,000")
  .option("--soak <minutes>", "how long `forward` is watched (default: 1, or 10 with --large)", Number)
  .addOption(
    new Option("--only <parts...>", "leave out the rest").choices(["latency", "fleet", "packages", ...SITE_PARTS]),
  )
  .parse()
  .opts();
const wanted = (part) => only?.includes(part) ?? true;

const binaries = await controlPlaneBinaries();
const versionOf = async (name) => /v?\d+\.\d+\.\d+/.exec(await succeed(join(binaries, name), ["--version"]))[0];
console.log(`${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
console.log(
  `kube-apiserver ${await versionOf("kube-apiserver")}, etcd ${await versionOf("etcd")}, ${hasRealCrds ? "Fleet's" : "the sandbox's"} CRDs\n`,
);

if (wanted("latency")) await latency();
if (wanted("fleet")) await (withoutFleet ? console.log(`skip beside Fleet: ${withoutFleet}`) : besideFleet());
if (wanted("packages")) await packages();

if (SITE_PARTS.some(wanted)) {
  const site = new Site(await startSandbox());
  await (large ? site.growTo(500, 10) : site.growTo(50, 10));
  const tenth = { backfill: await backfill(site), files: wanted("files") && (await checkFiles(site)) };
  await (large ? site.growTo(2000, 25) : site.growTo(500, 10));
  await backfill(site, wanted("backfill") && tenth.backfill);
  if (wanted("files")) await checkFiles(site, tenth.files);
  if (wanted("rollout")) await rollout(site);
  if (wanted("forward")) await forwarding(site, soak ?? (large ? 10 : 1));
  if (wanted("sweeps")) await sweeps(site);
  await site.sandbox.stop();
}
