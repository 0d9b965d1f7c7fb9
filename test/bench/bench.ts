import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";
import { succeed } from "../support/cli.ts";
import { hasRealCrds } from "../support/control-plane.ts";
import { besideFleet } from "./beside-fleet.ts";
import { largeValues, manyBundles, VALUE_SHAPES } from "./commits.ts";
import { checkFiles } from "./files.ts";
import { packages, sweeps } from "./functions.ts";
import { drift, events, oneChange } from "./latency.ts";
import { commitToManySources } from "./many-sources.ts";
import { duration, during } from "./measure.ts";
import { notifyOnMainSite, notifyOnSmallSite, storm } from "./notify.ts";
import { MODES, SLICES } from "./product.ts";
import { oneSource, wholeSite } from "./reading.ts";
import { recordsBesideFleet, recordsOnMainSite, recordsOnSmallSite } from "./records.ts";
import { floorOf, rollout } from "./rollout.ts";
import { Site } from "./site.ts";
import { idleWaits, manySources } from "./waits.ts";

// Several rollouts to a large site can pass etcd's default of 2 GiB between two compactions.
process.env.ETCD_QUOTA_BACKEND_BYTES = String(8 * 2 ** 30);

/** These share the main site, and `run` and `forward` share one floor. */
const SITE_PARTS = {
  run: async () => rollout(await mainSite(), "run", await mainFloor(), options.byRepo),
  forward: async () => rollout(await mainSite(), "forward", await mainFloor(), options.byRepo),
  reading: async () => wholeSite(await mainSite()),
  sources: async () => manySources(await mainSite()),
  waits: async () => idleWaits(await mainSite()),
  source: async () => oneSource(await mainSite()),
  files: async () => checkFiles(await mainSite()),
  "site-notify": async () => notifyOnMainSite(await mainSite()),
  "site-records": async () => recordsOnMainSite(await mainSite()),
  sweeps: async () => sweeps(await mainSite()),
};

const SMALL = { clusters: 3, repos: 1 };
const OTHER_PARTS = {
  latency: () => on(SMALL, oneChange),
  drift: () => on(SMALL, drift),
  events: () => on(SMALL, events),
  notify: () => on(SMALL, notifyOnSmallSite),
  "notify-storm": () => on({ clusters: clusters(50), repos: repos(1000), reach: 1 }, storm),
  records: () => on(SMALL, recordsOnSmallSite),
  commits: () => on({ clusters: clusters(50), repos: repos(1000), reach: 1 }, manyBundles),
  "many-sources": () =>
    on({ clusters: 2, repos: repos(options.large ? 3000 : 500) }, (site) => commitToManySources(site, options.modes)),
  values: () => on({ clusters: clusters(600), repos: 1 }, (site) => largeValues(site, options)),
  huge: () => on({ clusters: clusters(1500), repos: 2 }, rollOutWithRun),
  tiny: () => on({ clusters: clusters(50), repos: repos(2000), reach: 1 }, rollOutWithRun),
  workspaces: () => on({ workspaces: repos(100), clusters: 5, repos: 4 }, rollOutWithRun),
  fleet: () => besideFleet({ rounds: options.rounds, clusters: clusters(500) }),
  "fleet-records": () => recordsBesideFleet({ rounds: options.rounds, clusters: clusters(500) }),
  packages,
};

const PARTS = { ...SITE_PARTS, ...OTHER_PARTS };
const shapes = Object.keys(VALUE_SHAPES);
const modes = Object.keys(MODES);
const options = new Command("npm run bench --")
  .addOption(new Option("--only <parts...>", "leave out the rest").choices([...Object.keys(PARTS), "site"]))
  .option(
    "--large",
    "a main site of 2,000 clusters and 25 repos, instead of 500 and 10; many-sources at 3,000, not 500",
  )
  .option("--clusters <count>", "the main site's clusters, and the most that any other site has", Number)
  .option("--repos <count>", "the same for repos", Number)
  .addOption(new Option("--modes <modes...>", "those that many-sources measures").choices(modes).default(modes))
  .option("--by-repo", "roll out repo by repo, instead of cluster by cluster")
  .option("--rounds <count>", "rollouts in each set-up beside Fleet", Number, 3)
  .addOption(new Option("--values <shapes...>", "the shapes of values to try").choices(shapes).default(shapes))
  .option("--managed-fields", "let the server track those values key by key, which takes four times as long")
  .option("--keep <folder>", "keep each seeded etcd folder there, and start from it the next time")
  .addHelpText(
    "after",
    `
The part "site" is all that use the main site: ${Object.keys(SITE_PARTS).join(", ")}.

Environment:
  FLEET_STATUS_DIST   another build's dist folder, to measure instead of this one
  FLEET_CONTROLLER    Fleet's controller, for the part "fleet"
  KUBEBUILDER_ASSETS  a folder with another etcd and kube-apiserver`,
  )
  .parse()
  .opts();

const clusters = (count) => Math.min(count, options.clusters ?? count);
const repos = (count) => Math.min(count, options.repos ?? count);
const since = (startedAt) => duration(performance.now() - startedAt);

async function startSite(shape) {
  const startedAt = performance.now();
  const site = await Site.start(shape, shape === SMALL ? undefined : options.keep);
  console.log(`     a site of ${site}, ready in ${since(startedAt)}`);
  return site;
}

const on = (shape, measure) => during(startSite(shape), measure);
const rollOutWithRun = async (site) => rollout(site, "run", await floorOf(site, options.byRepo), options.byRepo);

let site;
let floor;
async function mainSite() {
  const shape = options.large ? { clusters: 2000, repos: 25 } : { clusters: 500, repos: 10 };
  site ??= await startSite({ clusters: options.clusters ?? shape.clusters, repos: options.repos ?? shape.repos });
  return site;
}
async function mainFloor() {
  floor ??= await floorOf(site, options.byRepo);
  return floor;
}

/** One part's failure does not cost the others their figures. */
async function measure(parts, group) {
  for (const [name, part] of Object.entries(parts)) {
    if (options.only && !options.only.includes(name) && !options.only.includes(group)) continue;
    const startedAt = performance.now();
    console.log(`\n${name}`);
    await part().catch((error) => {
      console.log(`FAIL ${error.stack}`);
      process.exitCode = 1;
    });
    console.log(`     (${since(startedAt)})`);
  }
}

const binaries = await controlPlaneBinaries();
const versionOf = async (name) => /v?\d+\.\d+\.\d+/.exec(await succeed(join(binaries, name), ["--version"]))[0];
console.log(`${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
console.log(
  `kube-apiserver ${await versionOf("kube-apiserver")}, etcd ${await versionOf("etcd")}, ${hasRealCrds ? "Fleet's" : "the sandbox's"} CRDs`,
);
console.log(`slices: ${SLICES.join(", ")}`);

await measure(SITE_PARTS, "site");
await site?.stop();
await measure(OTHER_PARTS);
// A part that failed may have left a process running; exiting ends it.
process.exit();
