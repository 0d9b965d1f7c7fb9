import { healthReads } from "../lib/evidence/reads.ts";
import { GIT_REPO } from "../lib/fleet/kinds.ts";
import type { Slice } from "../lib/reconcile/slice.ts";
import { NAME, reconcile } from "./reconcile.ts";

export const rolloutRecord: Slice = {
  name: NAME,
  reads: ({ namespace }) => healthReads(namespace),
  schemas: [GIT_REPO],
  recordVerbs: ["create", "patch", "delete"],
  reconcile,
};
