import { execFileSync } from "node:child_process";
import { load } from "js-yaml";
import { expect, test } from "vitest";
import { byCause } from "../../functions/lib/judge/causes.ts";
import { commonText, planned, trouble } from "../../functions/lib/judge/finding.ts";
import { partsOf } from "../../functions/lib/judge/steps.ts";
import { TROUBLES } from "../../functions/lib/judge/troubles.ts";
import { bulletLines } from "../../infra/cli/output/health-text.ts";
import { styleOf } from "../../infra/cli/output/terminal.ts";
import { comparePatchesLines } from "../../infra/cli/show/compare-patches.ts";

const SHOP = { kind: "GitRepo", namespace: "w", name: "shop", forceSyncGeneration: 4 };
const WEB = { problem: "modified", apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
const PIPE = styleOf({});
const stepOf = (type, about, owner = SHOP) => byCause([{ ...trouble(type, "it broke"), about }], owner)[0].next;

test("every type that can be a trouble has a step, none destroys, and what is planned has none", () => {
  const types = Object.keys(TROUBLES);
  expect(types.filter((type) => !stepOf(type))).toEqual(["paused", "off-schedule", "commit-not-applied"]);
  const about = { job: SHOP, cluster: { ...SHOP, isImported: true, lastSeen: 1 }, resource: WEB, bundle: "b" };
  const commands = types.flatMap((type) => [stepOf(type), stepOf(type, about)]).map((step = "") => partsOf(step)[1]);
  const verbs = new Set(commands.flatMap((command) => command?.split(" ")[1] ?? []));
  expect([...verbs].sort()).toEqual(["describe", "edit", "get", "logs", "patch"]);
  expect(byCause([planned("agent-silent", "it is offline")], SHOP)[0].next).toBeUndefined();
});

test("a forced update raises the generation that the source has", () => {
  expect(partsOf(stepOf("deploy-error"))[1]).toBe(
    `kubectl patch gitrepo/shop -n w --type merge -p '{"spec":{"forceSyncGeneration":5}}'`,
  );
});

test("only an agent that Fleet can install, and that has worked, is redeployed", () => {
  const commandFor = (cluster) => partsOf(stepOf("agent-silent", { cluster: { ...SHOP, ...cluster } }))[1];
  expect(commandFor({ isImported: true, lastSeen: 1, redeployAgentGeneration: 2 })).toContain('AgentGeneration":3');
  expect(commandFor({ isImported: false, lastSeen: 1, agentNamespace: "agent" })).toMatch(/^kubectl logs .* -n agent /);
  expect(commandFor({ isImported: true })).toMatch(/^kubectl logs /);
});

test.each(["$(reboot)", "a b", "a'b", "-s", "a;b", "a\nb", "`a`", "a/b", ""])("the name %j gets no command", (name) => {
  const steps = [
    stepOf("deploy-error", {}, { ...SHOP, name }),
    stepOf("not-ready", { resource: { ...WEB, name } }),
    stepOf("modified", { resource: { ...WEB, kind: name, apiVersion: "v1" } }),
  ];
  expect(steps.filter((step) => step.includes("kubectl") || !step.endsWith("."))).toEqual([]);
});

test("on a narrow terminal a command fits, and a shell reads it as one", () => {
  const [finding] = byCause([trouble("deploy-error", "it broke")], SHOP);
  const lines = bulletLines(finding, { indent: 0 }, styleOf({ isTTY: true, columns: 48 }));
  const command = lines.slice(lines.findIndex((line) => line.includes("kubectl"))).join("\n");
  expect(execFileSync("sh", ["-c", `kubectl() { echo "$@"; }\n${command}`], { encoding: "utf8" })).toBe(
    'patch gitrepo/shop -n w --type merge -p {"spec":{"forceSyncGeneration":5}}\n',
  );
  expect(lines.filter(({ length }) => length > 48)).toEqual([]);
  expect(bulletLines(finding, { indent: 0 }, PIPE)).toEqual(["! it broke", `  next: ${finding.next}`]);
});

test("the entry for comparePatches is valid YAML, with each cluster's fields as JSON pointers", () => {
  const row = (bundle, ...fields) => ({
    findings: [{ ...trouble("modified", ""), about: { bundle, resource: { ...WEB, fields } } }],
  });
  const rows = [
    row("shop-app", ["spec", "replicas"]),
    row("shop-app", ["spec", "replicas"], ["metadata", "annotations", "example.com/at"]),
    row("fleet-agent-oslo", ["spec"]),
  ];
  const [, lead, ...yaml] = comparePatchesLines(rows, PIPE);
  const { problem: _, ...resource } = WEB;
  const operations = ["/spec/replicas", "/metadata/annotations/example.com~1at"].map((path) => ({
    op: "remove",
    path,
  }));
  expect(lead).toContain("fleet.yaml of shop-app");
  expect(load(yaml.join("\n"))).toEqual({ diff: { comparePatches: [{ ...resource, operations }] } });
});

test.each([
  [["store-1: line 3: bad", "oslo: line 3: bad"], "*: line 3: bad"],
  [["Available: 0/3", "Available: 2/3"], "Available: */3"],
  [["a: b", "a, b"], undefined],
  [["a b", "a b c"], undefined],
])("what %j have in common", (messages, text) => {
  expect(commonText(messages)).toBe(text);
});
