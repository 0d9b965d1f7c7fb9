import { readFileSync } from "node:fs";
import { loadAll } from "js-yaml";
import { expect, test } from "vitest";
import { cli, cliJson, ROOT } from "../support/cli.ts";
import { scratchFile } from "../support/loopback.ts";

const FOLDER = `${ROOT}test/reported`;
const ENTRIES = JSON.parse(readFileSync(`${FOLDER}/index.json`, "utf8"));
const COMMANDS = JSON.parse(readFileSync(`${FOLDER}/commands.json`, "utf8"));
const STORIES = JSON.parse(readFileSync(`${ROOT}test/stories/index.json`, "utf8")).map((story) => ({
  ...story,
  file: `../stories/${story.file}`,
}));

function pathOf({ file, pad }) {
  if (!pad) return `${FOLDER}/${file}`;
  const objects = loadAll(readFileSync(`${FOLDER}/${file}`, "utf8")).flatMap((document) => document.items ?? document);
  const object = objects.find(({ kind, metadata }) => `${kind}/${metadata.namespace}/${metadata.name}` === pad.object);
  const list = pad.path.reduce((value, key) => value[key], object);
  for (let n = 0; n < pad.count; n++) list.push(JSON.parse(JSON.stringify(pad.item).replaceAll("{n}", n)));
  return scratchFile(JSON.stringify(objects));
}

test.each(ENTRIES.filter(({ right }) => !right.error))("$file", async (entry) => {
  const { troubled, healthy, mentions, omits, drifted } = entry.right;
  const input = ["-f", pathOf(entry)];
  const judged = [...input, "--as-of", entry.asOf];
  const { code, items } = await cliJson(["show", "--exit-code", ...judged]);
  const health = Object.fromEntries(
    items.map((one) => [`${one.kind.toLowerCase()}/${one.namespace}/${one.name}`, one.health]),
  );
  expect(code).toBe(1);
  expect(health).toMatchObject(
    Object.fromEntries([...troubled.map((key) => [key, "troubled"]), ...healthy.map((key) => [key, "healthy"])]),
  );

  const [kind, namespace, name] = troubled[0].split("/");
  const { stdout } = await cli(["show", `${kind}/${name}`, "-n", namespace, ...judged]);
  for (const text of mentions) expect(stdout.replace(/\s+/g, " ")).toContain(text);
  for (const text of omits) expect(stdout + JSON.stringify(items)).not.toContain(text);

  const { results } = await cliJson(["check", ...input]);
  const wrong = results.filter(({ outcome }) => outcome === "drifted");
  expect(wrong.map((one) => `${one.kind}/${one.namespace}/${one.name}`).sort()).toEqual(drifted);
});

test.each(ENTRIES.filter(({ right }) => right.error))("$file is refused", async (entry) => {
  for (const command of [["show"], ["wait", "shop"], ["check"]])
    expect(await cli([...command, "-f", pathOf(entry)])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(entry.right.error),
    });
});

test.each([...COMMANDS, ...STORIES])("$file: $expect", async (entry) => {
  const { code, stdout, stderr } = await cli(entry.args.map((arg) => (arg === "$FILE" ? pathOf(entry) : arg)));
  expect(code).toBe(entry.exit);
  if (entry.stdoutMatches) expect(stdout).toMatch(new RegExp(entry.stdoutMatches, "i"));
  if (entry.stdoutLacks) expect(stdout).not.toMatch(new RegExp(entry.stdoutLacks, "i"));
  if (entry.stderrMatches) expect(stderr).toMatch(new RegExp(entry.stderrMatches, "i"));
});
