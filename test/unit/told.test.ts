import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { COMMIT_LABEL } from "../../functions/lib/fleet/labels.ts";
import { judge } from "../../functions/lib/judge/judge.ts";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { FLEET_ROLLOUT, recordName } from "../../functions/lib/record/fleet-rollout.ts";
import { rolloutMessage } from "../../functions/notify/chat/rollouts.ts";
import { slackMessage } from "../../functions/notify/destinations/slack.ts";
import { isNewsSince, noticesFor } from "../../functions/notify/routing.ts";
import { compute } from "../../functions/rollout-record/compute.ts";
import { lookOf } from "../../functions/rollout-record/look.ts";
import { observe } from "../../functions/rollout-record/observe.ts";
import { liveRelease, registeredCluster } from "../../infra/sandbox/rollouts.ts";
import { deliverTo, destination, serveService } from "../support/notifications.ts";
import { changed } from "../support/objects.ts";
import { storeOf } from "../support/recordings.ts";
import { commit } from "../support/records.ts";

// What people are told of Fleet's objects, through the judge, the record and the destinations.

const START = Date.parse("2026-05-01T12:00:00Z");
const CLUSTERS = ["a", "b", "c", "d"];
/** It hears of no cluster, so it is told of the rollouts that wait for one. */
const chat = destination({ type: "slack", url: "http://127.0.0.1:1/", selector: "!other" });

let forge;
beforeAll(async () => {
  // So that no message is late.
  vi.setSystemTime(START);
  forge = await serveService(() => [201]);
});
afterAll(() => {
  vi.useRealTimers();
  forge.close();
});

const refused = (message = "refused", at = START) => ({
  status: {
    appliedDeploymentID: "s-before",
    conditions: [{ type: "Deployed", status: "False", message, lastUpdateTime: new Date(at).toISOString() }],
  },
});
const EDITED = { status: { nonModified: false, modifiedStatus: [{ kind: "ConfigMap", name: "x", patch: "{}" }] } };

/** `paused` and `silent` clusters lack the content. `patches` are for deployments, by their cluster's name. */
function objectsAt(name, digit, now, { content = digit, paused = [], silent = [], patches = {} }) {
  const release = { workspace: "w", repo: name, commit: commit(content), clusters: CLUSTERS };
  const [repo, bundle, ...deployments] = liveRelease(release);
  const labelled = (object) => changed(object, { metadata: { labels: { [COMMIT_LABEL]: commit(digit) } } });
  const behind = [...paused, ...silent];
  const old = { spec: { deploymentID: "s-before" }, status: { appliedDeploymentID: "s-before" } };
  const ready = CLUSTERS.length - behind.length - Object.keys(patches).length;
  return [
    changed(repo, {
      metadata: { uid: name, creationTimestamp: "2026-01-01T00:00:00Z" },
      spec: { repo: "https://github.com/acme/web" },
      status: { commit: commit(digit) },
    }),
    changed(labelled(bundle), { status: { summary: { ready } } }),
    ...CLUSTERS.flatMap((cluster, index) => [
      changed(labelled(deployments[index]), behind.includes(cluster) ? old : (patches[cluster] ?? {})),
      changed(registeredCluster("w", cluster, new Date(silent.includes(cluster) ? 1000 : now).toISOString()), {
        spec: { paused: paused.includes(cluster) },
      }),
    ]),
  ];
}

/** One GitRepo, watched from `START`, when the destinations are added. */
class Story {
  notices = [];
  #now = START;
  #memory;
  #observed;

  constructor(name = "web") {
    this.subject = { kind: "GitRepo", namespace: "w", name };
  }

  /** It wants this commit, and stands so for some seconds. */
  is(digit, { seconds = 120, jobs, ...standing } = {}) {
    for (const end = this.#now + seconds * 1000; this.#now < end; this.#now += 10_000) {
      const [now, watched] = [this.#now, this.#memory !== undefined];
      const store = storeOf(objectsAt(this.subject.name, digit, now, standing), { jobs });
      const look = lookOf(judge(this.#memory, store, this.subject, now, { watched }));
      [this.#memory, this.#observed] = [look.memory, observe(this.#observed, look, watched, now)];
      const { next, writeAt } = compute(this.record, look, this.#observed, now);
      if (writeAt > now) continue;
      const first = (this.record?.status.transitions.at(-1)?.sequence ?? 0) + 1;
      const stored = JSON.stringify(
        { metadata: { namespace: "w", name: recordName(this.subject) }, status: next },
        (_, value) => value ?? undefined,
      );
      this.record = parseObject(FLEET_ROLLOUT, JSON.parse(stored));
      const notices = noticesFor({ wants: () => true }, this.record, look.source, [first, Infinity]);
      this.notices.push(...notices.filter((notice) => isNewsSince(START + 1, notice)));
    }
    return this;
  }

  get messages() {
    return this.notices
      .filter(chat.wants)
      .map((notice) => slackMessage(rolloutMessage([notice])).text.replace("w/web: ", ""));
  }

  async statuses() {
    const repositories = ["https://github.com/acme/*"];
    const github = destination({ type: "github", token: "t", api: forge.url, repositories });
    forge.requests.length = 0;
    for (const notice of this.notices.filter(github.wants)) await deliverTo(github, notice);
    return forge.requests.map(({ json }) => `${json.state}: ${json.description}`);
  }
}

const settled = (name) => new Story(name).is("a");
const GREEN = "success: live on 3 of 4; 1 suspended";

test("a failure recovers though a cluster stays paused", async () => {
  const story = settled()
    .is("b", { paused: ["d"], patches: { a: refused() } })
    .is("b", { paused: ["d"] })
    .is("b", { paused: ["d"], patches: { a: EDITED } })
    .is("b", { paused: ["d"] });
  expect(story.messages).toEqual(["failed", "recovered, except where suspended", "degraded", "recovered"]);
  expect((await story.statuses()).at(-1)).toBe(GREEN);
});

test("a commit that was held everywhere goes green once only paused clusters lack it, and is told so once", async () => {
  const story = settled()
    .is("b", { paused: CLUSTERS })
    .is("b", { paused: ["c", "d"], seconds: 10 })
    .is("b", { paused: ["d"] });
  expect(await story.statuses()).toEqual([
    "pending: live on 0 of 4; 4 suspended",
    "success: live on 2 of 4; 2 suspended",
  ]);
  expect(story.is("b").messages).toEqual(["suspended", "live, except where suspended", "live"]);
});

test("green beside a paused cluster needs the same proof as live", async () => {
  const story = settled().is("b", { paused: ["d"], jobs: false, seconds: 50 });
  expect(await story.statuses()).toEqual(["pending: live on 3 of 4; 1 suspended"]);
  expect((await story.is("b", { paused: ["d"], jobs: false }).statuses()).at(-1)).toBe(GREEN);
});

test.each([
  ["paused", "live, except where suspended"],
  ["silent", "blocked"],
])("beside a %s cluster, chat hears only of commits that change something", (state, message) => {
  const behind = { [state]: ["d"] };
  const story = settled().is("b", behind);
  story.is("c", { ...behind, content: "b" }).is("d", { ...behind, content: "b" });
  expect(story.messages).toEqual([message]);
  expect(story.is("e", behind).messages).toEqual([message, message]);
});

test("a trouble from before the first start is told when a new commit fails with it, and then no more", () => {
  const broken = { patches: { a: refused("refused", START - 3_600_000) }, seconds: 500 };
  expect(
    new Story()
      .is("a", broken)
      .is("b", broken)
      .is("c", { ...broken, content: "b" })
      .is("d").messages,
  ).toEqual(["failed", "recovered"]);
});

test("a trouble with no time is news where the record began without one", () => {
  const story = new Story().is("a", { paused: ["d"] }).is("a", { paused: ["d"], patches: { a: EDITED } });
  expect(story.messages).toEqual(["degraded"]);
});

test("going back is a rollback, and going forward again is not", () => {
  expect(settled().is("b").is("a").is("b").messages).toEqual(["live", "rolled back", "live"]);
});

test("sources that one cause hits share a message, whatever their Bundles and resources are called", () => {
  const notices = ["shop", "billing", "search"].flatMap((name) => {
    const patches = { a: refused(`cannot patch deployments.apps "${name}": the webhook denied it`) };
    return settled(name).is("b", { patches }).notices.filter(chat.wants);
  });
  expect([notices.length, new Set(notices.map(chat.grouping.keyOf)).size]).toEqual([3, 1]);
  expect(slackMessage(rolloutMessage(notices)).blocks[1].text.text).toMatch(
    /^\*-app: cannot patch .* the webhook denied it$/,
  );
});
