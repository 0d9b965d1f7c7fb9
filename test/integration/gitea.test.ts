import { afterAll, beforeAll, expect, test } from "vitest";
import { parseRepository } from "../../functions/lib/fleet/repository.ts";
import { cli } from "../support/cli.ts";
import { startGitea } from "../support/gitea.ts";
import { commit, deliverTo, destination, notice } from "../support/notifications.ts";
import { never } from "../support/reconcile.ts";

let gitea;
let shop;
let readOnly;
beforeAll(async () => {
  gitea = await startGitea();
  shop = await gitea.createRepository("shop");
  readOnly = await gitea.tokenWith("read:repository");
});
afterAll(() => gitea?.stop());

const tell = (type, revision, { repo = shop.url, ...keys } = {}) =>
  deliverTo(destination({ ...gitea.destination, ...keys }), notice(type, { repo, status: { revision } }));

test("a commit goes pending and then green, and a superseded one is closed without passing", async () => {
  const [first, second] = [await shop.push({ a: "1" }), await shop.push({ a: "2" })];
  const states = [];
  for (const [type, sha] of [
    ["started", first],
    ["superseded", first],
    ["started", second],
    ["failed", second],
    ["live", second],
  ]) {
    expect(await tell(type, sha)).toBeUndefined();
    states.push(await shop.state(sha));
  }
  expect(states).toEqual(["pending", "failure", "pending", "failure", "success"]);
  const last = { state: "success", context: "fleet-status/fleet-default/shop", description: "live on 3 of 3" };
  expect((await shop.statuses(second)).at(-1)).toEqual(last);
});

test("its refusals are told apart, so that one repository holds up no other", async () => {
  const sha = await shop.push({});
  expect(await tell("live", sha, { token: "wrong" })).toMatchObject({ obstacle: "unavailable" });
  expect(await tell("live", sha, { token: readOnly })).toMatchObject({
    obstacle: "forbidden",
  });
  expect(await tell("live", sha, { repo: `${gitea.url}/acme/gone` })).toMatchObject({ obstacle: "forbidden" });
  expect(await tell("live", commit("never pushed"))).toMatchObject({ obstacle: "refused" });
});

test("the command tells a good token from a bad one", async () => {
  const input = JSON.stringify({
    destinations: [gitea.destination, { ...gitea.destination, name: "bad", token: "wrong" }],
  });
  expect((await cli(["notify", "-"], { input })).stdout).toBe(
    "ok     gitea (gitea): 200 OK; the credential works, and no status was posted\n" +
      "FAILED bad (gitea): it answered 401 Unauthorized; check the token or secret\n",
  );
});

test("a token's right to write statuses is proven without writing one", async () => {
  await shop.push({});
  const tried = (token) =>
    destination({ ...gitea.destination, token }).repositories.checkWrite(parseRepository(shop.url), never);
  await expect(tried(gitea.token)).resolves.toBeUndefined();
  await expect(tried(readOnly)).rejects.toMatchObject({ obstacle: "forbidden" });
});
