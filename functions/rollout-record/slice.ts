import { healthReads } from "../lib/evidence/reads.ts";
import { GIT_REPO } from "../lib/fleet/kinds.ts";
import type { RecordSlice } from "../lib/reconcile/record-slice.ts";
import { compute } from "./compute.ts";
import { newsIn } from "./pace.ts";
import { NAME, reconcile } from "./reconcile.ts";
import { isWritable } from "./write.ts";

export const rolloutRecord: RecordSlice = {
  name: NAME,
  verbs: ["create", "patch"],
  reads: healthReads(undefined),
  schemas: [GIT_REPO],
  due(view, now) {
    const { source, record, observed } = view;
    if (!isWritable(source, record) || record?.later) return undefined;
    const { next, writeAt: at } = compute(record, view, observed, now);
    return at === Number.POSITIVE_INFINITY
      ? undefined
      : { at, key: `${source.uid} ${record?.status?.updatedAt} ${newsIn(next)}` };
  },
  reconcile,
};
