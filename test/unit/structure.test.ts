import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { NOTIFY, SLICES } from "../../functions/slices.ts";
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

  test.each(NAMES)("%s is known to the registration alone, and to the sandbox's stories", (name) => {
    const outsiders = new RegExp(`^(?!functions/${name}/|functions/slices.ts|infra/sandbox/stories.ts)`);
    expect(between(outsiders, new RegExp(`^functions/${name}/`))).toEqual([]);
  });

  test.each(NAMES.filter((name) => name !== NOTIFY.name))(
    "the computation of %s touches no network, clock or environment",
    (name) => {
      expect(between(new RegExp(`^functions/${name}/compute`), /^node:|client|transport|reconcile\//)).toEqual([]);
      expect(read(`functions/${name}/compute.ts`)).not.toMatch(
        /\b(Date\b|process\.|performance\.|fetch\(|Math\.random)/,
      );
    },
  );
});
