import { createHash } from "node:crypto";
import { scopeKey } from "../../../events/scope.ts";
import { isFailure } from "../kube/api-error.ts";
import { refKey } from "../kube/kind.ts";
import type { Settings } from "../slice/settings.ts";
import type { Guard, Slice } from "../slice/slice.ts";
import { type Observed, usedOf } from "../slice/view.ts";
import { entryFor, type Findings, type Repair } from "./evaluate.ts";
import { type Reader, readOne } from "./reader.ts";
import type { Sequel } from "./report.ts";
import type { Unit } from "./snapshot.ts";

export interface Hold {
  readonly reason: string;
  readonly sequel?: Sequel | undefined;
}

/** Turns the repairs that `applies` picks into holds. */
export function holding(slice: Slice, findings: Findings, hold: Hold, applies: (repair: Repair) => boolean): Findings {
  const held = findings.repairs
    .filter(applies)
    .map((repair) =>
      entryFor(slice, repair, { outcome: "held", changes: repair.changes, reason: hold.reason }, hold.sequel),
    );
  return {
    checked: findings.checked,
    repairs: findings.repairs.filter((repair) => !applies(repair)),
    entries: [...findings.entries, ...held],
  };
}

/** By scope, a digest of everything that its verdicts rest on. */
export function fingerprints(units: readonly Unit[]): Map<string, string> {
  const line = (observed: Observed): string =>
    JSON.stringify([refKey(observed), usedOf(observed), observed.problem ?? observed.stored]);
  return new Map(
    units.map(({ scope, targets, inputs }) => {
      const lines = [...targets.map(({ observed }) => line(observed)), ...inputs.map(line)];
      return [scopeKey(scope), createHash("sha256").update(lines.sort().join("\n")).digest("base64")];
    }),
  );
}

export async function consult(guard: Guard, reader: Reader, settings: Settings): Promise<Hold | undefined> {
  let found: unknown[] | undefined;
  let sequel: Sequel | undefined;
  try {
    const objects = (await readOne(reader, guard.view, {})).filter(({ scopes }) => scopes.length > 0);
    if (objects.every((object) => object.problem === undefined)) found = objects.map(({ fields }) => fields);
  } catch (error) {
    // Not being allowed to look is a lasting state; any other failure may pass.
    if (!isFailure(error, "denied")) sequel = "retry";
  }
  const reason = guard.hold(found, settings);
  return reason === undefined ? undefined : { reason, sequel };
}
