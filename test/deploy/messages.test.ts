import { join } from "node:path";
import { expect, test } from "vitest";
import { safeMessage } from "../../functions/lib/fleet/message.ts";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";
import { launch } from "../support/cli.ts";
import fc from "../support/fast-check.ts";
import { scratch } from "../support/loopback.ts";
import { HELM } from "./tools.ts";

const SECRET = "hunter2";
const noise = fc.string({ unit: fc.constantFrom(..."\"'`{}[]\\\n :,/@%a1"), maxLength: 5 });
const secrets = fc.tuple(noise, noise).map(([before, after]) => `${before}${SECRET}${after}`);

/** The tool must really quote the secret, and no surroundings may bring it through. */
async function expectKeptSecret(errorWith, cause) {
  const plain = await errorWith(SECRET);
  expect(plain).toContain(SECRET);
  expect(safeMessage(plain)).toMatch(cause);
  await fc.assert(
    fc.asyncProperty(secrets, async (secret) => {
      expect(safeMessage(await errorWith(secret))).not.toContain(SECRET);
    }),
    { numRuns: Number(process.env.MESSAGE_RUNS ?? 8), examples: [[SECRET]] },
  );
}

async function errorOf(program, args, files) {
  const cwd = scratch({ ...files, kubeconfig: "" });
  const { stderr } = await launch(program, [...args, "--kubeconfig", join(cwd, "kubeconfig")], {
    cwd,
    env: { HOME: cwd },
  }).exited;
  return stderr;
}

test.each([
  ["tpl .Values.v .", (s) => `password: ${s}\nhost: {{ .Values.db.host }}`, /<\.Values\.db\.host>: nil pointer/],
  ["tpl .Values.v .", (s) => `password: ${s}\nhost: {{ end }}`, /cannot parse template .* unexpected/],
  ["tpl .Values.v .", (s) => `a{{${s}`, /function .* not defined/],
  ["tpl .Values.v .", (s) => `{{ index ${JSON.stringify(s)} "a" }}`, /cannot index/],
  [".Values.v", (s) => `*${s}`, /unknown anchor/],
  [".Values.v", (s) => `!!int ${JSON.stringify(s)}`, /cannot decode !!str .* as a !!int/],
  [".Values.v", (s) => `{{${JSON.stringify(s)}}}`, /invalid map key/],
  ["urlParse .Values.v", (s) => `postgres://app:${s}/x@db/shop`, /invalid port/],
  ['mustToDate "2006" .Values.v', (s) => s, /cannot parse/],
  ['mustRegexMatch .Values.v "a"', (s) => `(${s}`, /missing closing/],
  ['semverCompare .Values.v "1.0.0"', (s) => s, /improper constraint/],
  ["range .Values.v }}{{ end", (s) => s, /range can't iterate/],
  ["eq .Values.v .Values.v", (s) => ({ password: s }), /non-comparable/],
  ["include .Values.v .", (s) => s, /no template/],
  ['genSelfSignedCert "a" (list .Values.v) nil 1', (s) => s, /error parsing ip/],
  ['fail (printf "%q is too short" .Values.v)', (s) => s, /is too short/],
  ['fail (printf "cannot use these:\\n%s" (toYaml .Values.v))', (s) => ({ password: s }), /cannot use these/],
  ["1", (s) => s, /at '\/v': .* does not match pattern/, { pattern: "^x" }],
])("Helm's error keeps its cause and loses the value: {{ %s }}, %#", async (action, valueWith, cause, schema = {}) => {
  const errorWith = async (secret) => {
    const stderr = await errorOf(HELM, ["template", "shop", "."], {
      "Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
      "values.yaml": JSON.stringify({ v: valueWith(secret) }),
      "values.schema.json": JSON.stringify({ properties: { v: schema } }),
      "templates/a.yaml": `apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n  a: {{ ${action} }}\n`,
    });
    return stderr.replace(/^Error: |\n\nUse --debug.*/gs, "");
  };
  await expectKeptSecret(errorWith, cause);
});

const patch = (secret) => `kind: Secret\nmetadata:\n  name: a\nstringData:\n  password: ${secret}\n`;

test.each([
  [/unable to parse SM or JSON patch/, (s) => ({ patches: [{ patch: `${patch(s)}  a: : b\n` }] })],
  [/can't be set at the same time/, (s) => ({ patches: [{ patch: patch(s), path: "a.yaml" }] })],
  [/must specify a target/, (s) => ({ patches: [{ patch: JSON.stringify([{ op: "add", path: "/a", value: s }]) }] })],
  [/expected key=value/, (s) => ({ secretGenerator: [{ name: "a", literals: [s] }] })],
])("Kustomize's error keeps %s and loses the value", async (cause, kustomizationWith) => {
  const kubectl = join(await controlPlaneBinaries(), "kubectl");
  const errorWith = async (secret) => {
    const files = { "kustomization.yaml": JSON.stringify(kustomizationWith(secret)) };
    const stderr = (await errorOf(kubectl, ["kustomize", "."], files)).trim();
    // Some builds of kubectl wrap the error in a line of their log.
    const [, block, quoted] = /^E\d{4} .*? err=(?:<\n\t(.*)\n >|(".*"))$/s.exec(stderr) ?? [];
    return block?.replaceAll("\n\t", "\n") ?? (quoted ? JSON.parse(quoted) : stderr);
  };
  await expectKeptSecret(errorWith, cause);
});
