import { readFileSync } from "node:fs";
import { load } from "js-yaml";
import { describe, expect, test } from "vitest";
import { groupBy } from "../../functions/lib/collections.ts";
import { resourceName } from "../../functions/lib/kube/kind.ts";
import { eksToken } from "../../functions/lib/lambda/eks.ts";
import { subresourceOf } from "../../functions/lib/slice/view.ts";
import { SYSTEM_NAMESPACES } from "../../functions/namespace-annotation/compute.ts";
import { SLICES } from "../../functions/slices.ts";
import { FUNCTIONS_GROUP } from "../../infra/aws/roles.ts";
import manifest from "../../package.json" with { type: "json" };
import { ROOT } from "../support/cli.ts";

const NAMES = SLICES.map(({ name }) => name);
const read = (path) => readFileSync(ROOT + path, "utf8");
const yaml = (path) => load(read(path));

describe("the deployment follows the declarations", () => {
  const chart = yaml("infra/chart/slices.yaml");
  const values = yaml("infra/chart/values.yaml");

  test("each lists every slice", () => {
    const inSchema = JSON.parse(read("infra/chart/values.schema.json")).properties.slices.propertyNames.enum;
    expect([Object.keys(chart), Object.keys(values.slices), inSchema]).toEqual([NAMES, NAMES, NAMES]);
  });

  test.each(SLICES)("the chart gives $name the rights that it needs, and no others", (slice) => {
    const rule = ({ kind }) => ({ apiGroups: [kind.group], resources: [kind.plural] });
    const guard = slice.guard ? [{ ...rule(slice.guard.view), resourceNames: [slice.guard.view.locate({}).name] }] : [];
    expect(chart[slice.name].read).toEqual([...[...slice.targets, slice.input].map(rule), ...guard]);
    expect(chart[slice.name].schemas).toEqual(slice.needs?.anyField.map(({ kind }) => resourceName(kind)));
    expect(chart[slice.name].patch).toEqual({
      apiGroups: [slice.targets[0].kind.group],
      resources: slice.targets.map((view) => [view.kind.plural, subresourceOf(view)].filter(Boolean).join("/")),
    });
  });

  test.each(SLICES)("the admission policy lets $name change its owned fields, and no others", (slice) => {
    const steps = slice.targets[0].owned.flatMap(({ path }) =>
      path.map((key, depth) => ({ parent: path.slice(0, depth).join("."), key })),
    );
    const declared = [...groupBy(steps, ({ parent }) => parent)].map(([parent, all]) => [
      parent,
      [...new Set(all.map(({ key }) => key))],
    ]);
    expect(chart[slice.name].mayChange).toEqual(Object.fromEntries(declared));
  });

  test("the chart and the code agree on held namespaces, the functions' group and the version", () => {
    expect(chart["namespace-annotation"].validations[0].expression).toContain(`'${SYSTEM_NAMESPACES.source}'`);
    expect(values.functions.groups).toEqual([FUNCTIONS_GROUP]);
    expect(yaml("infra/chart/Chart.yaml").appVersion).toBe(manifest.version);
  });
});

test.each([
  ["us-gov-west-1", "sts.us-gov-west-1.amazonaws.com"],
  ["cn-north-1", "sts.cn-north-1.amazonaws.com.cn"],
  ["us-iso-east-1", "sts.us-iso-east-1.c2s.ic.gov"],
  ["eusc-de-east-1", "sts.eusc-de-east-1.amazonaws.eu"],
])("an EKS token in %s is signed for %s", async (AWS_REGION, host) => {
  const token = await eksToken("management", { AWS_REGION, AWS_ACCESS_KEY_ID: "id", AWS_SECRET_ACCESS_KEY: "key" });
  expect(new URL(Buffer.from(token.split(".")[1], "base64url").toString()).host).toBe(host);
});
