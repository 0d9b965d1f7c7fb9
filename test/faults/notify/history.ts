import { isOutcome } from "../../../events/record.ts";
import { commit, warning } from "../../support/notifications.ts";
import { delay } from "../../support/paused-clock.ts";
import { FAULTS } from "../faults.ts";
import { BrokenPromise } from "../history.ts";
import { Mishaps, TENANT, transitionsIn } from "./mishaps.ts";
import { MINUTE } from "./scenes.ts";
import { CHAT, FORGE, HOOK, LATE } from "./services.ts";
import { OWN_FAULTS, onSite } from "./site.ts";

const STEPS = 24;
/** These leave no doubt whether a message arrived, so they excuse no repeat. */
const HARMLESS = [
  "outage",
  "throttling",
  "no answer",
  "duplicate event",
  "late event",
  "lost event",
  "second forwarder",
  "slow 200",
  "refused message",
  "moved repository",
  "forged identity",
  "rolling upgrade",
];

export const POSSIBLE_FAULTS = [...FAULTS.filter((fault) => !/entry|publish/.test(fault)), ...OWN_FAULTS];

/** What may follow each transition. */
const NEXT = {
  started: ["live", "live", "failed", "blocked", "superseded"],
  blocked: ["live", "failed"],
  failed: ["live", "started"],
  live: ["started", "started", "degraded"],
  degraded: ["recovered", "started"],
  recovered: ["started"],
};
const FORGE_STATES = {
  started: "pending",
  live: "success",
  failed: "failure",
  blocked: "failure",
  superseded: "error",
};

/** A third of the histories have only harmless faults. */
function armed(random) {
  return (random.chance(0.33) ? HARMLESS : POSSIBLE_FAULTS).filter(() => random.chance(0.5));
}

/** Moves a source on. Each status has counts of its own, by which a chat message can be traced to its transition. */
async function step(site, name, random, more = {}) {
  const earlier = site.transitions.filter((one) => one.name === name);
  const last = earlier.at(-1);
  const type = last ? random.pick(NEXT[last.type]) : random.pick(["started", "live", "failed"]);
  const types = type === "superseded" ? [type, "started"] : [type];
  const steps = types.map((one, index) => {
    const sequence = earlier.length + index + 1;
    const revision = one === "started" || !last ? commit(`${name} ${sequence}`) : last.status.revision;
    const warnings = [warning(random.pick(["one cause", "another"]))];
    return { type: one, status: { revision, warnings, liveClusters: sequence, targetedClusters: 99 }, ...more };
  });
  await site.record(name, ...steps);
}

/** What a destination has heard: the source, the sequence, the time, and the id if it was given one. */
const heardBy = ({ services }, destination) =>
  services
    .at(destination)
    .flatMap((request) =>
      transitionsIn(request).map((one) => ({ ...one, at: request.at, id: request.headers["webhook-id"] })),
    );

/** Drives one random history of rollouts, restarts and faults, stops the faults, and checks the promises. */
export function notifyHistory(seed, mode) {
  return onSite(mode, (site, random) => run(site, random, `seed ${seed}, ${mode}`), { seed, armed });
}

async function run(site, random, title) {
  const { faults, services } = site;
  const fail = (what, detail) => {
    throw new BrokenPromise(`${title} (${[...faults.struck].join(", ")})`, what, detail);
  };
  const names = ["a", "b", "c"];
  const mishaps = new Mishaps(site, random);
  for (const name of [...names, TENANT]) await site.createSource(name);
  await delay(MINUTE);
  for (const name of [...names, TENANT]) await step(site, name, random, { initial: true });
  for (const name of names) await step(site, name, random);
  await delay(2000);

  /** For each destination, how many transitions there were when it was added. */
  const backlog = { hook: site.transitions.length, chat: site.transitions.length };
  site.configure(HOOK, CHAT, FORGE);
  await site.startProcess();
  const isNoted = (name) => JSON.stringify(site.server.objectsAt(Infinity)).includes(`"name":"${name}"`);
  // Until a function has answered once, the forwarder repeats no event, and the sweep makes up for a lost one.
  for (await delay(1000); !isNoted("hook"); await delay(1000)) if (site.mode === "bus") await site.invoke();

  const addsAt = random.below(STEPS);
  for (let at = 0; at < STEPS; at++) {
    if (at === addsAt) {
      await delay(1001);
      backlog.late = site.transitions.length;
      // A pod knows of no change to its file before it has started. Secrets Manager tells a function the time.
      if (site.mode === "embedded" && site.processes.length === 0) await site.startProcess();
      const rolls = site.mode === "embedded" && faults.strikes("rolling upgrade");
      if (rolls) site.pinFile();
      site.configure(HOOK, CHAT, FORGE, LATE);
      if (rolls) await site.startProcess();
      while (site.mode === "embedded" && !isNoted("late")) await delay(1000);
    }
    if (random.chance(0.1)) {
      names.push(`n${at}`);
      await site.createSource(names.at(-1));
      await step(site, names.at(-1), random, { initial: true });
    }
    await mishaps.strike(random.pick(names));
    for (const name of names) if (random.chance(0.35)) await step(site, name, random);

    const { length } = site.processes;
    if (length < 2 && faults.strikes("second forwarder")) void site.startProcess();
    if (length > 0 && faults.strikes("killed forwarder")) void site.stopProcess({ killed: true });
    else if (length > 0 && random.chance(0.05)) void site.stopProcess({ killed: false });
    else if (length === 0 && random.chance(0.4)) void site.startProcess();
    if (random.chance(0.7)) await delay(faults.someMs() / 2);
  }
  faults.stop();
  while (site.processes[0]?.runtime.file) void site.stopProcess({ killed: false });
  if (site.processes.length === 0) void site.startProcess();
  await delay(16 * MINUTE);

  const isHarmless = [...faults.struck].every((fault) => HARMLESS.includes(fault));
  const newsFor = (destination, name) =>
    site.transitions.slice(backlog[destination]).filter((one) => one.name === name && !one.initial);

  const checkMessages = (destination, name) => {
    const isChat = destination === "chat";
    const news = newsFor(destination, name).filter((one) => !isChat || isOutcome(one));
    const heard = heardBy(site, destination).filter((one) => one.name === name);
    const [got, want] = [heard, news].map((all) => all.map(({ sequence }) => sequence));
    const detail = { destination, name, got, want };
    // Chat is owed only the present state.
    const owed = (isChat ? news.slice(-1) : news).filter((one) => !mishaps.isRefused(one));
    if (got.some((one) => !want.includes(one))) fail("a backlog was sent", detail);
    if (owed.some(({ sequence }) => !got.includes(sequence))) fail("a notification was lost", detail);
    if (got.some((one, index) => one < got[index - 1])) fail("notifications came out of order", detail);
    const distinct = new Set(got).size;
    if (isHarmless && got.length > distinct) fail("a notification was repeated without a fault", detail);
    if (new Set(heard.map(({ id, sequence }) => id ?? sequence)).size !== distinct)
      fail("ids do not tell repeats from news", detail);
    const isStale = ({ sequence, at }) => news.some((one) => one.sequence > sequence && one.at < at - 1000);
    if (isChat && isHarmless && heard.some(isStale)) fail("chat was told what no longer held", detail);
  };

  const checkStatuses = (name) => {
    const posts = services.at("forge").filter(({ body }) => body.context === `fleet-status/w/${name}`);
    if (posts.some(({ url }) => !url.includes(`/acme/${name}/`))) fail("a status was forged", { name });
    const shown = new Map(posts.map(({ url, body }) => [url.split("/").at(-1), body.state]));
    const told = newsFor("hook", name).filter(({ type }) => FORGE_STATES[type]);
    for (const [sha, state] of new Map(told.map(({ status, type }) => [status.revision, FORGE_STATES[type]]))) {
      if (shown.get(sha) !== state) fail("a commit has the wrong status", { name, sha, state, shown: shown.get(sha) });
    }
  };

  const check = (name) => {
    for (const destination of Object.keys(backlog)) checkMessages(destination, name);
    checkStatuses(name);
  };
  const { stuck } = mishaps;
  for (const name of names) if (!stuck.includes(name)) check(name);
  mishaps.end();
  // The gaps between tries have grown for as long as the trouble lasted.
  if (stuck.length > 0) await delay(32 * MINUTE);

  const activity = () => [site.writes.length, site.events, services.requests.length].join();
  const settled = activity();
  await delay(16 * MINUTE);
  if (activity() !== settled) fail("it does not come to rest", [settled, activity()]);
  names.forEach(check);
  if (isHarmless && services.tooSoon.length > 0) fail("a rate limit was broken", services.tooSoon[0]);
  if (/hunter2|aHVudGVy/.test(JSON.stringify([site.lines, site.server.history()]))) fail("a secret got out", {});
  const trespass = site.writes.find(({ trespasses }) =>
    trespasses.some((path) => !path.startsWith("status > notified")),
  );
  if (trespass) fail("a write left its slice", trespass);
  return { struck: faults.struck, arrivals: services.arrivals.length, isHarmless };
}
