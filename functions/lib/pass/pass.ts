import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { type Scope, scopeKey } from "../../../events/scope.ts";
import { messageOf } from "../errors.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Settings } from "../slice/settings.ts";
import type { Slice } from "../slice/slice.ts";
import type { TargetView } from "../slice/view.ts";
import { consult, fingerprints, holding } from "./caution.ts";
import { entryFor, evaluate, type Findings, type Repair } from "./evaluate.ts";
import { availabilityOf, type Reader } from "./reader.ts";
import { type Entry, type SliceReport, WHOLE_SCOPE } from "./report.ts";
import { ReadPlan, type Unit } from "./snapshot.ts";
import { write } from "./write.ts";

/** More at a time does not raise the rate that an API server takes. */
const CONCURRENT_WRITES = 8;

export interface Pass {
  readonly slices: readonly Slice[];
  readonly scope: Scope;
  readonly settings: Settings;
  readonly reader: Reader;
  /** Without one, nothing can be written, and drift is only reported. */
  readonly writer: KubeClient | undefined;
  readonly signal: AbortSignal;
  /** Called as each write ends, so that it is on record even if the process does not live to report it. */
  readonly onWrite?: ((entry: Entry) => void) | undefined;
}

/** Reads, computes and patches. Never rejects: what goes wrong is in the reports. */
export async function runPass(pass: Pass): Promise<SliceReport[]> {
  const availabilities = await Promise.allSettled(
    pass.slices.map((slice) => availabilityOf(slice, pass.reader, pass.scope)),
  );
  const plan = new ReadPlan(pass.reader, pass.scope);
  return Promise.all(
    pass.slices.map(async (slice, index) => {
      try {
        const settled = availabilities[index];
        if (settled?.status !== "fulfilled") throw settled?.reason;
        const availability = settled.value;
        if (availability.type === "skipped")
          return { slice: slice.name, checked: 0, entries: [], skipped: availability.reason };
        const findings = await examine(
          pass,
          slice,
          availability.targets,
          await plan.snapshot(slice, availability.targets),
        );
        return await repairAll(pass, slice, findings);
      } catch (error) {
        return unreadable(pass, slice, error);
      }
    }),
  );
}

async function examine(
  pass: Pass,
  slice: Slice,
  views: readonly TargetView[],
  units: readonly Unit[],
): Promise<Findings> {
  const { reader, scope, settings, signal } = pass;
  let findings = evaluate(slice, units, settings);

  if (slice.fleetGoesFirst && reader.live && findings.repairs.length > 0) {
    const before = fingerprints(units);
    await sleep(slice.fleetGoesFirst.recheckMs, undefined, { signal });
    const laterUnits = await new ReadPlan(reader, scope).snapshot(slice, views);
    const after = fingerprints(laterUnits);
    const moved = (repair: Repair): boolean => before.get(scopeKey(repair.scope)) !== after.get(scopeKey(repair.scope));
    const hold = { reason: "it is still changing, and Fleet goes first", sequel: "follow" } as const;
    findings = holding(slice, evaluate(slice, laterUnits, settings), hold, moved);
  }

  const hold = slice.guard && findings.repairs.length > 0 && (await consult(slice.guard, reader, settings));
  return hold ? holding(slice, findings, hold, () => true) : findings;
}

async function repairAll({ writer, signal, onWrite }: Pass, slice: Slice, findings: Findings): Promise<SliceReport> {
  const repair = async (one: Repair): Promise<Entry | undefined> => {
    if (!writer) return entryFor(slice, one, { outcome: "drifted", changes: one.changes });
    const entry = await write(writer, slice, one, signal);
    if (entry) onWrite?.(entry);
    return entry;
  };
  const repaired = await pMap(findings.repairs, repair, { concurrency: CONCURRENT_WRITES });
  const entries = [...findings.entries, ...repaired.filter((entry) => entry !== undefined)];
  return { slice: slice.name, checked: findings.checked, entries };
}

function unreadable({ scope }: Pass, slice: Slice, error: unknown): SliceReport {
  const kind = slice.targets.map((view) => view.kind.kind).join(",");
  const subject = { slice: slice.name, kind, namespace: scope.namespace, name: WHOLE_SCOPE };
  const result = { ...subject, outcome: "failed", changes: [], reason: messageOf(error) } as const;
  return { slice: slice.name, checked: 0, entries: [{ scope, result, sequel: "retry" }] };
}
