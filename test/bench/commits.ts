// New commits, which make the product write to the deployments themselves.
import { peakMiB } from "../support/usage.ts";
import { duration, during, eightAtATime, msOf, number, observer, range, report } from "./measure.ts";
import { countsClusters, MODES } from "./product.ts";
import { observeCounts, rightCounts } from "./rollout.ts";

const COMMIT_LABEL = "fleet.cattle.io/commit";
const GIVE_UP_MS = 45_000;
const VALUES_CHARS = 200_000;

let commits = 0;
const nextCommit = () => String(++commits).padStart(40, "b");
const bundlesOf = (site) => site.repos.map(({ bundle }) => bundle);
const label = (site, objects, commit) =>
  eightAtATime(objects, (one) => site.admin.label(one, { [COMMIT_LABEL]: commit }));
const labelled = (site, commit) => site.deployments().map((deployment) => [deployment, commit]);
const observeLabels = (site) =>
  observer(site.sandbox, ["bundledeployments"], ({ metadata }) => metadata.labels[COMMIT_LABEL]);

/** Times count from the first Bundle's change. */
export async function manyBundles(site) {
  const bare = () => msOf(() => label(site, [...bundlesOf(site), ...site.deployments()], nextCommit()));
  for (const [mode, start] of Object.entries(MODES)) {
    // This also mends what a slow build has left.
    const bareMs = await bare();
    await during(start(site.sandbox), () =>
      during(observeLabels(site), async (seen) => {
        const [commit, startedAt] = [nextCommit(), performance.now()];
        const wanted = labelled(site, commit);
        const [, allAt] = await Promise.all([
          label(site, bundlesOf(site), commit),
          seen.reached(wanted, GIVE_UP_MS).catch(() => Infinity),
        ]);
        const right = wanted.filter(seen.since).length;
        const ms = allAt - startedAt;
        const figure =
          allAt < Infinity ? `all right after ${duration(ms)}` : `${right} right after ${duration(GIVE_UP_MS)}`;
        const what = `\`${mode}\`: ${number(site.size)} Bundles of one deployment each get a new commit`;
        report(what, `${figure}; the bare patches ${duration(bareMs)}`, "30 s", ms <= 30_000);
      }),
    );
  }
}

/** As many members as make 200 KB of JSON. */
function filled(memberOf) {
  const entry = (index) => [`key${String(index).padStart(5, "0")}`, memberOf(index)];
  const chars = JSON.stringify(entry(0)).length - 1;
  return Object.fromEntries(range(Math.round(VALUES_CHARS / chars)).map(entry));
}

export const VALUE_SHAPES = {
  string: () => ({ certificates: "x".repeat(VALUES_CHARS) }),
  keys: () => filled((index) => `value-${String(index).padStart(5, "0")}`),
  nested: () => filled(() => range(12).reduce((inner, depth) => ({ [`level${depth}`]: inner, enabled: true }), "leaf")),
};

/** To track each key in `managedFields` costs the server four times the CPU, and can double an object's size. */
function giveValues(site, values, managedFields) {
  const patch = { metadata: managedFields ? {} : { managedFields: [{}] }, spec: { options: { helm: { values } } } };
  return eightAtATime(site.deployments(), (deployment) => site.admin.patch(deployment, patch));
}

/** Through start-up, a new count from every agent, and a new commit. */
async function reportPeak(site, what, limit) {
  await during(MODES.run(site.sandbox), async ({ child }) => {
    const started = peakMiB(child.pid);
    await during(observeCounts(site), async (seen) => {
      await site.reportMore();
      await seen.reached(rightCounts(site, countsClusters ? [...site.repos, ...site.groups] : site.repos));
    });
    const changed = peakMiB(child.pid);
    await during(observeLabels(site), async (seen) => {
      const commit = nextCommit();
      await label(site, bundlesOf(site), commit);
      await seen.reached(labelled(site, commit));
    });
    const peak = peakMiB(child.pid);
    report(
      `peak memory of \`run\` with ${site.size} deployments of ${what}`,
      `${peak} MiB (${started} after start-up, ${changed} before the new commit)`,
      ...(limit ? [`${limit} MiB`, peak <= limit] : []),
    );
  });
}

export async function largeValues(site, { values: shapes, managedFields }) {
  await reportPeak(site, "no values");
  let before = {};
  for (const shape of shapes) {
    const values = VALUE_SHAPES[shape]();
    const removed = Object.fromEntries(Object.keys(before).map((key) => [key, null]));
    await giveValues(site, { ...removed, ...values }, managedFields);
    before = values;
    await reportPeak(site, `200 KB of values (${shape}, ${managedFields ? "with" : "no"} managedFields)`, 200);
  }
}
