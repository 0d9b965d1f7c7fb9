import { expect, test } from "vitest";
import * as label from "../../functions/lib/fleet/labels.ts";
import { skipReason } from "../../functions/lib/reconcile/availability.ts";
import { evaluate, scopesIn } from "../../functions/lib/reconcile/evaluate.ts";
import { writeAll } from "../../functions/lib/reconcile/write.ts";
import { MARKER_ANNOTATION, WORKSPACE_ANNOTATION } from "../../functions/namespace-annotation/fields.ts";
import { REPAIR_SLICES } from "../../functions/slices.ts";
import fc from "../support/fast-check.ts";
import * as make from "../support/objects.ts";
import { applyMergePatch, trespasses } from "../support/ownership.ts";
import { checkObjects, never, storeOf } from "../support/reconcile.ts";

const RUNS = { numRuns: 300 };

const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const oneOf = fc.constantFrom;
const small = fc.nat(3);
const counts = some({ ready: small, desiredReady: small, missing: small, orphaned: small });
const entries = fc.array(
  some({ name: oneOf("a", "b"), bundleState: oneOf("Modified", "ErrApplied"), message: fc.string() }),
  { maxLength: 7 },
);
const summary = some({
  ready: small,
  desiredReady: small,
  pending: small,
  errApplied: small,
  nonReadyResources: entries,
});
const foreign = { conditions: fc.constant([{ type: "Ready", status: "True" }]), pollingCommit: fc.string() };
const display = some({
  state: oneOf("Modified", "Ready", ""),
  message: fc.string(),
  readyClusters: fc.string(),
  readyBundleDeployments: fc.string(),
});
const commit = oneOf("v1", "1.10", "");

/** Any of the named objects, each changed by a random patch. */
const objects = (names, base, patch) =>
  fc
    .tuple(fc.subarray(names), fc.array(patch, { minLength: names.length, maxLength: names.length }))
    .map(([chosen, patches]) => chosen.map((name, index) => applyMergePatch(base(name), patches[index])));
const CLUSTERS = ["c-2", "c-10", "constructor", "7up"];

const workspace = fc
  .tuple(
    objects(
      CLUSTERS,
      (name) =>
        make.fleetObject("Cluster", "w", name, {
          status: { namespace: make.clusterNamespace("w", name), readyHelmOps: 0 },
        }),
      some({
        metadata: some({ labels: some({ env: oneOf("prod", "dev") }) }),
        status: some({ summary, resourceCounts: counts }),
      }),
    ),
    objects(
      ["g", "h"],
      (name) => make.fleetObject("ClusterGroup", "w", name),
      some({
        spec: some({ selector: some({ matchLabels: some({ env: oneOf("prod", "dev") }) }) }),
        status: some({
          clusterCount: small,
          nonReadyClusters: fc.subarray(CLUSTERS),
          summary,
          resourceCounts: counts,
          display,
          ...foreign,
        }),
      }),
    ),
    objects(
      ["GitRepo", "HelmOp"],
      (kind) => ({ ...make.gitRepo("w", "web"), kind }),
      some({
        status: some({
          readyClusters: small,
          summary,
          display,
          perClusterResourceCounts: some({ "w/c-2": counts, "w/gone": counts }),
          ...foreign,
        }),
      }),
    ),
    objects(
      ["app"],
      (name) => make.bundle("w", name),
      some({ metadata: some({ labels: some({ [label.COMMIT_LABEL]: commit }) }) }),
    ),
    ...["app", "db"].map((bundle) =>
      objects(
        CLUSTERS,
        (cluster) => make.bundleDeployment({ workspace: "w", cluster, bundle, repo: "web", resources: 1 }),
        some({
          metadata: some({ labels: some({ [label.COMMIT_LABEL]: commit, [label.HELM_OP_LABEL]: fc.constant("web") }) }),
          spec: some({ deploymentID: oneOf("s-1", "s-2") }),
          status: some({ ready: fc.boolean(), nonModified: fc.boolean(), resourceCounts: counts }),
        }),
      ),
    ),
    objects(
      ["n", "m"],
      make.namespace,
      some({
        metadata: some({
          annotations: some({
            [WORKSPACE_ANNOTATION]: oneOf("true", "false"),
            [MARKER_ANNOTATION]: oneOf("true"),
            other: fc.string(),
          }),
        }),
      }),
    ),
    objects(
      ["n", "m"],
      (namespace) => make.capiCluster(namespace, "c"),
      some({ status: some({ controlPlaneReady: fc.boolean() }) }),
    ),
  )
  .map((lists) => lists.flat());

/** Repairs a copy of the objects, one slice after another: the last one's targets are the first one's inputs. */
async function repaired(before) {
  const after = [...before];
  const patches = [];
  const client = {
    async patch(kind, ref, _subresource, patch) {
      const index = after.findIndex(
        ({ kind: name, metadata }) =>
          name === kind.kind && metadata.name === ref.name && metadata.namespace === ref.namespace,
      );
      patches.push({ plural: kind.plural, patch });
      after[index] = applyMergePatch(after[index], JSON.parse(JSON.stringify(patch)));
      return after[index];
    },
  };
  for (const slice of REPAIR_SLICES.toReversed()) {
    const store = storeOf(after);
    const scopes = skipReason(slice, store) ? [] : scopesIn(slice, store, {});
    await writeAll(slice, evaluate(slice, store, scopes, {}), { client, signal: never });
  }
  return { after, patches };
}

test("the order of inputs does not matter", async () => {
  const shuffled = workspace.chain((all) =>
    fc.tuple(fc.constant(all), fc.shuffledSubarray(all, { minLength: all.length })),
  );
  await fc.assert(
    fc.asyncProperty(shuffled, async ([one, other]) => {
      expect(await checkObjects(other)).toEqual(await checkObjects(one));
    }),
    RUNS,
  );
});

test("nothing is left to do after a repair", async () => {
  await fc.assert(
    fc.asyncProperty(workspace, async (before) => {
      const first = await repaired(before);
      expect(checkObjects(first.after).totals.drifted).toBe(0);
      expect((await repaired(first.after)).patches).toEqual([]);
    }),
    RUNS,
  );
});

test("no patch leaves its slice", async () => {
  const seen = new Set();
  await fc.assert(
    fc.asyncProperty(workspace, async (before) => {
      for (const { plural, patch } of (await repaired(before)).patches) {
        seen.add(plural);
        expect(trespasses(plural, patch)).toEqual([]);
      }
    }),
    RUNS,
  );
  expect(seen.size).toBe(6);
});
