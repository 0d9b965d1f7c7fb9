import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { notificationSchema } from "../../events/notification.ts";
import { byGravity } from "../../functions/lib/judge/finding.ts";
import { TROUBLES } from "../../functions/lib/judge/troubles.ts";
import { ROOT } from "../support/cli.ts";

test("the manual has a row for each type of warning", () => {
  const [, table] = /## Troubles\n(.*?)\n#/s.exec(readFileSync(`${ROOT}docs/monitoring.md`, "utf8"));
  const types = [...table.matchAll(/^\| (`.*?`) \|/gm)].flatMap(([, cell]) => cell.match(/[a-z-]+/g));
  expect(types).toEqual(["type", ...Object.keys(TROUBLES)]);
});

test.each(["disk-full", "constructor"])("the unknown type %s ranks after the known ones", (type) => {
  const warnings = [type, "commit-not-applied", "job-failed"].map((type) => ({ type, health: "troubled" }));
  expect(warnings.sort(byGravity).map(({ type }) => type)).toEqual(["job-failed", "commit-not-applied", type]);
});

test("a notification with an unknown type of warning is read", () => {
  const sample = JSON.parse(readFileSync(`${ROOT}events/samples/notification-failed.json`, "utf8"));
  sample.data.warnings[0].type = "disk-full";
  expect(notificationSchema.parse(sample)).toEqual(sample);
});
