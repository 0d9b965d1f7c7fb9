// The slice notify, with destinations on loopback.
import { setTimeout as sleep } from "node:timers/promises";
import { startReceiver } from "../../infra/sandbox/receiver.ts";
import { gitJob, jobFailure } from "../../infra/sandbox/rollouts.ts";
import { until } from "../../infra/sandbox/until.ts";
import { audit, isWrite } from "../support/control-plane.ts";
import { serveService } from "../support/notifications.ts";
import { RECORD_TYPE } from "../support/records.ts";
import { duration, during, eightAtATime, msOf, number, range, report, skip, spread } from "./measure.ts";
import { MODES, SLICES } from "./product.ts";
import { recordsOn, revisionFor, rollOut } from "./records.ts";
import { COMMIT } from "./site.ts";

const LACKING = !SLICES.includes("notify") && "this build has no notify";
const GROUPING_MS = 10_000;
const REST_MS = 35_000;

/** Measures with a webhook and a chat channel, once every record has been taken up. */
async function withDestinations({ admin, sandbox, repos }, mode, measure) {
  const hook = await startReceiver();
  const messages = [];
  const chat = await serveService(({ json }) => {
    messages.push({ ...json, receivedAt: performance.now() });
    return [200];
  });
  const settled = () =>
    until(
      "nothing to be owed",
      async () => {
        const records = await admin.list(RECORD_TYPE);
        const isTold = ({ status }) => status.notified?.sequence === status.transitions.at(-1).sequence;
        return (records.length === repos.length && records.every(isTold)) || sleep(repos.length);
      },
      600_000,
    );
  const file = JSON.stringify({ destinations: [hook.destination, { name: "chat", type: "slack", url: chat.url }] });
  // A source's creation time has whole seconds, and the site must not pass for newer than the destinations.
  await sleep(1000);
  await during(recordsOn({ admin }), () =>
    during(MODES[mode](sandbox, file), async () => {
      await settled();
      const backlog = hook.received.length + messages.length;
      report(`\`${mode}\`: messages at a first start`, String(backlog), "none", backlog === 0);
      await measure({ hook, messages, settled });
    }),
  );
  hook.close();
  chat.close();
}

async function rollouts(site, mode, count, limitMs) {
  const [repo] = site.repos;
  await withDestinations(site, mode, async ({ hook, messages, settled }) => {
    const [toHook, toChat] = [[], []];
    // The last puts the site back as it was. Chat hears only of the rollbacks, since the content is the same.
    for (const [index, revision] of range(2 * count)
      .map((at) => (at % 2 ? COMMIT : revisionFor(0)))
      .entries()) {
      const [events, told] = [hook.received.length, messages.length];
      const lastWriteAt = await rollOut(site, repo, revision);
      const isLive = ({ type }) => type.endsWith(".live");
      toHook.push(
        (await until("the webhook", () => hook.received.slice(events).find(isLive))).receivedAt - lastWriteAt,
      );
      if (index % 2) toChat.push((await until("the message", () => messages[told])).receivedAt - lastWriteAt);
      await settled();
    }
    const what = `  a webhook hears of Fleet's last write, on ${number(repo.deployments.length)} clusters`;
    report(what, spread(toHook), duration(limitMs), Math.max(...toHook) <= limitMs);
    report(
      "  chat does",
      spread(toChat),
      duration(limitMs + GROUPING_MS),
      Math.max(...toChat) <= limitMs + GROUPING_MS,
    );

    const requests = audit(site.sandbox);
    await sleep(REST_MS);
    // The repairs that follow the rollout can still be going on.
    const { length } = requests().filter((one) => isWrite(one) && one.objectRef.resource === "fleetrollouts");
    report(`  writes to records in ${duration(REST_MS)} at rest`, String(length), "none", length === 0);
  });
}

export async function notifyOnSmallSite(site) {
  if (LACKING) return skip("notify", LACKING);
  for (const mode of Object.keys(MODES)) await rollouts(site, mode, 2, 2000);
}

export async function notifyOnMainSite(site) {
  if (LACKING) return skip("notify", LACKING);
  for (const mode of Object.keys(MODES)) await rollouts(site, mode, 1, 5000);
}

/** Every repo's git Job fails with one message. A chat message gathers what is recorded within 8 s. */
export async function storm(site) {
  if (LACKING) return skip("notify", LACKING);
  const { admin, repos } = site;
  for (const [index, mode] of Object.keys(MODES).entries()) {
    const commit = revisionFor(index).replace(/^./, index);
    const failure = jobFailure(commit, "the registry is down");
    await withDestinations(site, mode, async ({ hook, messages, settled }) => {
      const failed = () => hook.received.filter(({ type }) => type.endsWith(".failed"));
      const failingMs = await msOf(() =>
        eightAtATime(repos, async (repo) => {
          const job = gitJob({ workspace: repo.metadata.namespace, repo: repo.metadata.name, commit });
          await admin.create({ ...job, status: failure.job });
          await admin.patchStatus(repo, failure.repo);
        }),
      );
      const hearingMs = await msOf(() => until("every failure", () => failed().length >= repos.length, 600_000));
      await settled();
      const what = `  ${number(repos.length)} sources fail within ${duration(failingMs)}`;
      const figure = `a webhook has ${number(failed().length)} events ${duration(hearingMs)} later`;
      report(what, figure, "one each", failed().length === repos.length);
      const times = failed().map(({ time }) => Date.parse(time));
      const windows = 1 + Math.floor((Math.max(...times) - Math.min(...times)) / 8000);
      report("  chat messages", messages.map(({ text }) => text).join("; "), "one in 8 s", messages.length <= windows);
    });
  }
}
