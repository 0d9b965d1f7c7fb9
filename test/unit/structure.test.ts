import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { NOTIFY } from "../../functions/notify/slice.ts";
import { SLICES } from "../../functions/slices.ts";
import { ROOT } from "../support/cli.ts";

const NAMES = SLICES.map(({ name }) => name);
const read = (path) => readFileSync(ROOT + path, "utf8");

describe("imports", () => {
  const files = ["events", "functions", "infra"].flatMap((top) =>
    readdirSync(ROOT + top, { recursive: true })
      .filter((file) => file.endsWith(".ts"))
      .map((file) => `${top}/${file}`),
  );
  const imports = files.flatMap((file) =>
    [...read(file).matchAll(/(?:from |import\()"([^"]+)"/g)].map(([, to]) => ({
      file,
      to: to.startsWith(".") ? join(dirname(file), to) : to,
    })),
  );
  const between = (from, to) => imports.filter((one) => from.test(one.file) && to.test(one.to));

  test("run one way: test, infra, functions, events", () => {
    expect(between(/^infra/, /^functions\//)).not.toEqual([]);
    expect([
      ...between(/^events/, /^(functions|infra)\//),
      ...between(/^functions/, /^infra\//),
      ...between(/./, /^test\//),
    ]).toEqual([]);
  });

  test.each(NAMES)("neither another slice nor the library imports %s", (name) => {
    const others = new RegExp(`^functions/(?!${name}/|slices.ts)`);
    expect(between(others, new RegExp(`^functions/${name}/`))).toEqual([]);
  });

  test("the judge reads nothing itself", () => {
    expect(between(/^functions\/lib\/judge\//, /client|transport|evidence\/|listing|watch\.ts/)).toEqual([]);
  });

  test.each(NAMES.filter((name) => name !== NOTIFY.name))(
    "the computation of %s touches no network, clock or environment",
    (name) => {
      const impure = /^node:|client|transport|reconcile\/(?!repair-slice|unknown)/;
      expect(between(new RegExp(`^functions/${name}/compute`), impure)).toEqual([]);
      expect(read(`functions/${name}/compute.ts`)).not.toMatch(
        /\b(Date\b|process\.|performance\.|fetch\(|Math\.random)/,
      );
    },
  );
});
