import { readFileSync } from "node:fs";
import { load } from "js-yaml";
import { describe, expect, test } from "vitest";
import { eksToken } from "../../functions/lib/lambda/eks.ts";
import { SYSTEM_NAMESPACES } from "../../functions/namespace-annotation/compute.ts";
import { SLICES } from "../../functions/slices.ts";
import { FUNCTIONS_GROUP } from "../../infra/aws/roles.ts";
import { stage } from "../../infra/aws/stack.ts";
import { slicesYaml } from "../../infra/chart/rights.ts";
import manifest from "../../package.json" with { type: "json" };
import { ROOT } from "../support/cli.ts";

const read = (path) => readFileSync(ROOT + path, "utf8");
const yaml = (path) => load(read(path));

describe("the deployment follows the declarations", () => {
  const values = yaml("infra/chart/values.yaml");

  test("the chart's rights are those of the slices; `npm run chart` writes them", () => {
    expect(read("infra/chart/slices.yaml")).toBe(slicesYaml(SLICES));
  });

  test("the chart and the code agree on held namespaces, the functions' group and the version", () => {
    expect(yaml("infra/chart/holds/namespace-annotation.yaml").validations[0].expression).toContain(
      `'${SYSTEM_NAMESPACES.source}'`,
    );
    expect(values.functions.groups).toEqual([FUNCTIONS_GROUP]);
    expect(yaml("infra/chart/Chart.yaml")).toMatchObject({ version: manifest.version, appVersion: manifest.version });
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

test("a --param without a value is refused, and one with a value keeps its equals signs", async () => {
  const stageWith = (pair) =>
    stage({
      options: { param: [pair] },
      resolveVariable: async () => "dev",
      resolveConfigurationProperty: async ([key]) => (key === "service" ? "fleet-status" : undefined),
    });
  await expect(stageWith("namespace")).rejects.toThrow("--param namespace has no value");
  expect((await stageWith("capiSelector=env=prod")).environment.FLEET_STATUS_CAPI_SELECTOR).toBe("env=prod");
});
