import pMap from "p-map";
import { groupBy } from "../../functions/lib/collections.ts";
import { GIT_REPO } from "../../functions/lib/fleet/kinds.ts";
import { Cluster } from "../../functions/lib/pass/cluster.ts";
import { SLICES } from "../../functions/slices.ts";
import { embed } from "../../infra/embedded/embedded.ts";
import { until } from "../../infra/sandbox/until.ts";
import { daemon } from "../support/cli.ts";
import { audit, isWrite, transportTo } from "../support/control-plane.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { delay } from "../support/paused-clock.ts";
import { metric, recordingTelemetry } from "../support/telemetry.ts";
import { cpuSeconds, duration, IMAGE_ENV, median, number, observer, report, residentMiB } from "./measure.ts";
import { WORKSPACE } from "./site.ts";

let resources = 9;

/** Every agent reports a new count for every deployment, as fast as the server takes them. */
function changeEveryDeployment(site, stillWanted = () => true) {
  const status = { resourceCounts: { ready: ++resources, desiredReady: resources } };
  return pMap(
    site.deployments(),
    (one) => stillWanted() && site.sandbox.admin.patchStatus(one, status).then(() => {}),
    { concurrency: 8 },
  );
}

/** Until we have no request in flight and have made none for a while. */
async function untilQuiet(sandbox) {
  await until(
    "our requests to end",
    async () => {
      const requests = audit(sandbox, "fleet-status", "ResponseComplete");
      const before = cpuSeconds(sandbox.apiServerPid);
      await delay(7000);
      return requests().length === 0 && cpuSeconds(sandbox.apiServerPid) - before < 3;
    },
    600_000,
  );
}

async function rollOut(site, withUs) {
  const { sandbox } = site;
  const repos = await observer(sandbox, GIT_REPO, { namespace: WORKSPACE });
  const requests = audit(sandbox, "fleet-status", "ResponseComplete");
  const serverSeconds = () => cpuSeconds(sandbox.apiServerPid) + cpuSeconds(sandbox.etcdPid);
  const [cpuBefore, startedAt] = [serverSeconds(), performance.now()];
  await changeEveryDeployment(site);
  const endedAt = performance.now();
  const right = () =>
    repos.log.filter(({ status }) => status.resourceCounts.ready === resources * site.clusters.length);
  if (withUs) await until("every repo to be right", () => right().length === site.repos.length, 600_000);
  repos.stop();
  return {
    cpu: serverSeconds() - cpuBefore,
    ms: endedAt - startedAt,
    lagMs: right().at(-1)?.at - endedAt,
    writes: repos.log,
    requests: requests(),
  };
}

/** From the GET of a repo to the end of the next patch of it, by the server's clock. */
function longestPassMs(requests) {
  const onRepos = requests.filter(({ objectRef }) => objectRef?.resource === "gitrepos");
  const passes = [...groupBy(onRepos, ({ objectRef }) => objectRef.name).values()].flatMap((all) =>
    all.flatMap((one, index) =>
      isWrite(one) && index > 0
        ? [Date.parse(one.stageTimestamp) - Date.parse(all[index - 1].requestReceivedTimestamp)]
        : [],
    ),
  );
  return Math.max(...passes);
}

export async function rollout(site) {
  const { sandbox } = site;
  const alone = await rollOut(site, false);
  const run = await daemon(["run", ...site.flags]);
  await untilQuiet(sandbox);
  const ours = await rollOut(site, true);

  const byRepo = [...groupBy(ours.writes, ({ name }) => name).values()];
  const gaps = byRepo.flatMap((writes) => writes.slice(1).map(({ at }, index) => at - writes[index].at));
  const everyMs = Math.min(...byRepo.map((writes) => (writes.at(-1).at - writes[0].at) / (writes.length - 1)));
  const figure = `every ${duration(everyMs)} on the busiest; shortest gap ${duration(Math.min(...gaps))}`;
  report(
    `a rollout to all ${number(site.size)} (${duration(ours.ms)}), writes to a repo`,
    figure,
    "3 s or more",
    Math.min(...gaps) >= 3000,
  );
  const [gapMs, passMs] = [Math.max(3000, 3 * site.clusters.length), longestPassMs(ours.requests)];
  report(
    "  right after the last change",
    duration(ours.lagMs),
    `a gap of ${duration(gapMs)} and two passes of ${duration(passMs)}`,
    ours.lagMs <= gapMs + 2 * passMs,
  );
  const peak = residentMiB(run.child.pid);
  report("  `run`, peak resident", `${peak} MiB`, "200 MiB at 5,000", site.size > 5000 ? undefined : peak <= 200);

  await untilQuiet(sandbox);
  const [requests, eventsBefore] = [audit(sandbox), metric(await run.metrics(), "events_published")];
  const droppedBefore = metric(await run.metrics(), "changes_dropped");
  await pMap(
    site.clusters,
    (name) => sandbox.admin.patchStatus(site.cluster(name), { agent: { lastSeen: "2026-05-01T12:15:00Z" } }),
    { concurrency: 8 },
  );
  await until(
    "the check-ins",
    async () => metric(await run.metrics(), "changes_dropped") - droppedBefore >= site.clusters.length,
  );
  const [events, writes] = [
    metric(await run.metrics(), "events_published") - eventsBefore,
    requests().filter(isWrite).length,
  ];
  report("idle, with every agent checking in", `${events} events, ${writes} writes`, "none", events + writes === 0);
  await run.stop();

  const consistent = site.size > 5000 ? undefined : await withConsistentLists(sandbox, () => rollOut(site, true));
  const cost = (one) => `${one.cpu.toFixed(0)} s`;
  report(
    "CPU of kube-apiserver and etcd for a rollout",
    `${cost(alone)} without us, ${cost(ours)} with us${consistent ? `, ${cost(consistent)} if every list were consistent` : ""}`,
  );
}

/** The same code, but for the cached lists. */
async function withConsistentLists(sandbox, measure) {
  const inner = transportTo(sandbox);
  const send = (request) =>
    inner.send({
      ...request,
      path: request.path.replace(/resourceVersion=\d+&resourceVersionMatch=NotOlderThan/, "limit=500"),
    });
  const run = embed({
    cluster: new Cluster({ send }),
    slices: SLICES,
    scope: {},
    settings: {},
    dryRun: false,
    sweepEveryMs: 0,
    telemetry: recordingTelemetry(),
  });
  await run.forwarder.start();
  await untilQuiet(sandbox);
  const result = await measure();
  await run.stop();
  return result;
}

/** `forward`, with the image's heap flags, while deployments change without pause. */
export async function forwarding(site, minutes) {
  const aws = await fakeAws();
  const forward = await daemon(["forward", "--bus", "bench", ...site.flags], {
    env: { ...IMAGE_ENV, AWS_ENDPOINT_URL: aws.url },
  });
  const samples = [];
  const sampling = setInterval(() => samples.push(residentMiB(forward.child.pid, "VmRSS")), 1000);
  const endAt = performance.now() + minutes * 60_000;
  while (performance.now() < endAt) await changeEveryDeployment(site, () => performance.now() < endAt);
  clearInterval(sampling);

  const fifths = [0, 1, 2, 3, 4].map((fifth) =>
    median(samples.slice((fifth * samples.length) / 5, ((fifth + 1) * samples.length) / 5)),
  );
  const peak = residentMiB(forward.child.pid);
  report(`\`forward\` at ${number(site.size)}, peak resident`, `${peak} MiB`, "150 MiB at 50,000", peak <= 150);
  report(
    `  by fifths of a ${minutes}-minute soak, with ${number(aws.accepted.length)} events`,
    `${fifths.join(", ")} MiB`,
    "flat",
    fifths[4] <= 1.05 * fifths[1],
  );
  await forward.stop();
  aws.close();
}
