import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/cli.ts";

const PAGES = ["README.md", "CHANGELOG.md", ...readdirSync(`${ROOT}docs`).map((name) => `docs/${name}`)];

const prose = (path) => readFileSync(path, "utf8").replace(/```.*?```/gs, "");
const anchorsOf = (path) =>
  [...prose(path).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test.each(PAGES)("every link of %s leads to a file and a heading", (page) => {
  const from = join(ROOT, page);
  const links = [...prose(from).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)];
  const broken = links.filter(([, file, anchor]) => {
    const to = file ? join(dirname(from), file) : from;
    return !existsSync(to) || (anchor && !anchorsOf(to).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
