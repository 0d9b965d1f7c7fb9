// Runs the manual's recipes beside a real Fleet, in a shell and as they are written. The chart's pod is played by a process.
import assert from "node:assert";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { controlPlaneBinaries } from "../../../infra/sandbox/binaries.ts";
import { RECORD_CRD } from "../../../infra/sandbox/crds.ts";
import { until } from "../../../infra/sandbox/until.ts";
import { HELM } from "../../deploy/tools.ts";
import { daemon, EXECUTABLE, launch, ROOT } from "../../support/cli.ts";
import { tokenFor } from "../../support/control-plane.ts";
import { scratch } from "../../support/loopback.ts";
import { serveService } from "../../support/notifications.ts";
import * as make from "../../support/objects.ts";
import { startSite } from "../site/site.ts";
import { filesOf } from "./chart.ts";
import { watchSite } from "./observers.ts";
import { Workspace } from "./workspace.ts";

const [WORKSPACE, CLUSTER] = ["fleet-default", "oslo"];
const PATIENCE_MS = 180_000;
const POD = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { namespace: "fleet-status", name: "fleet-status" },
};

const site = await startSite([CLUSTER]);
const { management, origin } = site;
const workspace = new Workspace(site, WORKSPACE, { clusters: [CLUSTER] });
await watchSite(site, new Map([[WORKSPACE, workspace]]));
await workspace.open();

const [home, slack, repository] = [scratch(), await serveService(), await origin.createRepository("shop")];
const clone = join(home, "shop");
symlinkSync(EXECUTABLE, join(home, "fleet-status"));
symlinkSync(join(ROOT, "infra"), join(home, "infra"));
const PATH = [home, await controlPlaneBinaries(), process.env.PATH, dirname(HELM)].join(":");
const env = { PATH, HOME: home, KUBECONFIG: management.kubeconfig, KUBECACHEDIR: scratch() };
const asTeam = { cwd: clone, KUBECONFIG: join(home, "gate.yaml") };

/** The block of shell in a page that has this text. */
function recipe(page, text) {
  const blocks = [...readFileSync(`${ROOT}docs/${page}.md`, "utf8").matchAll(/```sh\n(.*?)```/gs)];
  return blocks.find(([, block]) => block.includes(text))[1];
}

async function sh(script, { cwd = home, exits = 0, ...more } = {}) {
  const { code, stdout, stderr } = await launch("bash", ["--norc", "-euc", script], { cwd, env: { ...env, ...more } })
    .exited;
  console.log(`$ ${script.trim()}\n${stdout}`);
  assert.equal(code, exits, stdout + stderr);
  return stdout;
}

function commit(content) {
  for (const [file, text] of Object.entries(filesOf(content, WORKSPACE))) {
    const path = join(clone, file.replace(/^app/, "apps/shop"));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
  return sh(`git add --all && git commit -qm ${content.id} && git push -q origin HEAD`, { cwd: clone });
}

function follow(name, branch, more) {
  const spec = {
    repo: repository.url,
    branch,
    paths: ["apps/shop"],
    pollingInterval: "3s",
    targets: [{ clusterSelector: {} }],
    ...more,
  };
  return management.create(make.fleetObject("GitRepo", WORKSPACE, name, { spec }));
}

const posted = (text) =>
  until(`"${text}" in chat`, () => slack.requests.some(({ json }) => json.text === text), PATIENCE_MS);

await sh(`git config --global user.name ci && git config --global user.email ci@example.com
git init -q -b main shop && cd shop && git remote add origin ${repository.url} && git remote set-url --push origin ${repository.path}`);
await commit({ id: "A" });
await sh("git branch --set-upstream-to origin/main", { cwd: clone });
await follow("shop", "main");

writeFileSync(join(home, "destinations.yaml"), `destinations:\n  - { name: ops, type: slack, url: "${slack.url}" }\n`);
// The site comes with our CRD, which the release must be allowed to adopt.
const annotations = { "meta.helm.sh/release-name": "fleet-status", "meta.helm.sh/release-namespace": "fleet-status" };
await management.patch(RECORD_CRD, { metadata: { annotations, labels: { "app.kubernetes.io/managed-by": "Helm" } } });
await sh(recipe("install", "create secret generic"));
const { serviceAccountName, containers } = (await management.get(POD)).spec.template.spec;
await sh(
  `cp "$KUBECONFIG" pod.yaml && export KUBECONFIG=pod.yaml && kubectl config set-credentials pod --token "$TOKEN" && kubectl config set-context --current --user pod`,
  {
    TOKEN: await tokenFor(management, "fleet-status", serviceAccountName),
  },
);
const args = containers[0].args
  .filter((arg) => !arg.startsWith("--listen"))
  .map((arg) => arg.replace("/etc/fleet-status", home));
await daemon([...args, "--kubeconfig", join(home, "pod.yaml")]);
await management.patchStatus(POD, { replicas: 1, readyReplicas: 1, updatedReplicas: 1 });
assert.match(await sh(recipe("install", "doctor destinations.yaml")), /checks passed/);
await posted("fleet-status: a test message");

await sh(recipe("install", "create rolebinding"));
const gate = recipe("rollouts", "wait --git . -n fleet-default");
assert.match(await sh(gate, asTeam), /goes by .* record/);
await commit({ id: "B" });
await sh(gate, asTeam);
await sh(recipe("rollouts", "kubectl wait fleetrollout"), {
  ...asTeam,
  COMMIT: (await sh("git rev-parse HEAD", asTeam)).trim(),
});
await posted("fleet-default/shop: live");

// A manifest that is refused halfway needs the forced update too.
await commit({ id: "C", fault: "refused" });
await sh(gate, { ...asTeam, exits: 1 });
await posted("fleet-default/shop: failed");
const advice = await sh(recipe("rollouts", "git restore"), { ...asTeam, exits: 1 });
await sh(/kubectl patch .*/.exec(advice)[0]);
await sh(gate, asTeam);
assert.equal(workspace.truth.get(CLUSTER).settings, "B");

const lastGood = (await sh("fleet-status show shop -o json | jq -r .lastLive.revision")).trim();
await commit({ id: "D", fault: "job" });
await sh(gate, { ...asTeam, exits: 1 });
await sh(recipe("rollouts", '"branch":null'), { LAST_GOOD: lastGood });
assert.match(await sh("fleet-status history shop"), /rollback.*INCIDENT OF.*2 incidents/s);

await sh("git checkout -q -b staging", asTeam);
await commit({ id: "E" });
await sh("git push -q origin HEAD:production", asTeam);
for (const stage of ["staging", "production"]) await follow(stage, stage, { targetNamespace: stage });
await commit({ id: "F" });
await sh(recipe("rollouts", "HEAD:production"), { cwd: clone });

await workspace.stopAgent(CLUSTER);
await posted("cluster fleet-default/oslo: silent");
await management.create(make.fleetObject("ClusterGroup", WORKSPACE, "stores", { spec: { selector: {} } }));
await sh(recipe("rollouts", "kubectl annotate"));
await posted("cluster fleet-default/oslo: resolved");
await sh(`kubectl delete gitrepo production -n ${WORKSPACE} --wait=false`);
await posted("fleet-default/production: deleted");

await sh(recipe("install", "--set mode=embedded"));
assert.match(await sh("fleet-status doctor"), /admission policies confine/);
await sh(
  recipe("install", "--force-conflicts").replace(
    "helm upgrade",
    "helm get values fleet-status -n fleet-status -o yaml >my-values.yaml\nhelm upgrade",
  ),
);
await sh(recipe("install", "helm uninstall").replace(/^npx osls.*\n/m, ""));
console.log(`chat: ${slack.requests.map(({ json }) => json.text).join("\n      ")}\nevery recipe worked`);
process.exit(0);
