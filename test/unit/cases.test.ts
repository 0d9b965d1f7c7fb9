import { describe, expect, test } from "vitest";
import { CASES, identity } from "../support/cases.ts";
import { cliJson } from "../support/cli.ts";

describe("check -f names exactly the drifted targets", () => {
  test.each(CASES)("case $id", async ({ path, drifted, expected }) => {
    const { code, results, totals } = await cliJson(["check", "-f", path]);
    expect(results.map(identity).sort()).toEqual(drifted);
    expect(totals).toEqual({ checked: expected.length, drifted: drifted.length, patched: 0, held: 0, failed: 0 });
    expect(code).toBe(drifted.length > 0 ? 1 : 0);
  });
});
