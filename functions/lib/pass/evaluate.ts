import type { Scope } from "../../../events/scope.ts";
import type { JsonObject } from "../json.ts";
import { refKey } from "../kube/kind.ts";
import { type Change, changesBetween } from "../slice/owned.ts";
import type { Settings } from "../slice/settings.ts";
import type { Slice } from "../slice/slice.ts";
import type { Observed, TargetView, WellFormed } from "../slice/view.ts";
import type { Entry, Outcome, Sequel } from "./report.ts";
import type { Unit } from "./snapshot.ts";

interface Subject {
  readonly scope: Scope;
  readonly view: TargetView;
  readonly observed: Observed;
}

/** A target that differs from its right value, and that no rule of its own holds. */
export interface Repair extends Subject {
  readonly observed: WellFormed;
  readonly right: JsonObject;
  readonly changes: readonly Change[];
}

export interface Findings {
  checked: number;
  readonly repairs: Repair[];
  /** Held and failed targets. */
  readonly entries: Entry[];
}

export function entryFor(slice: Slice, { scope, view, observed }: Subject, outcome: Outcome, sequel?: Sequel): Entry {
  const { namespace, name } = observed;
  return { scope, sequel, result: { slice: slice.name, kind: view.kind.kind, namespace, name, ...outcome } };
}

/** Compares every target with its right value. Pure. */
export function evaluate(slice: Slice, units: readonly Unit[], settings: Settings): Findings {
  const findings: Findings = { checked: 0, repairs: [], entries: [] };
  for (const { scope, targets, inputs } of units) {
    const wellFormed = inputs.filter((input) => input.problem === undefined);
    const malformed = inputs.filter((input) => input.problem !== undefined);

    for (const { view, observed } of targets) {
      if (observed.deleting) continue;
      const settle = (outcome: "held" | "failed", reason: string, changes: readonly Change[] = []): void => {
        findings.checked++;
        findings.entries.push(entryFor(slice, { scope, view, observed }, { outcome, reason, changes }));
      };

      if (observed.problem !== undefined) {
        settle("failed", `it is malformed: ${observed.problem}`);
        continue;
      }
      // A sum that leaves out an input would be wrong, so the target fails with it.
      const spoiler = malformed.find(({ labels }) => !slice.ignores?.(observed.fields, labels, settings));
      if (spoiler) {
        settle("failed", `${slice.input.kind.kind} ${refKey(spoiler)} is malformed: ${spoiler.problem}`);
        continue;
      }

      const verdict = slice.compute(observed, wellFormed, settings);
      if (verdict.type === "not-ours") continue;
      const changes = verdict.right && changesBetween(view.owned, observed.stored, verdict.right);
      if (verdict.type === "hold" && changes?.length !== 0) {
        settle("held", verdict.reason, changes);
        continue;
      }
      findings.checked++;
      if (verdict.type === "write" && changes?.length) {
        findings.repairs.push({ scope, view, observed, right: verdict.right, changes });
      }
    }
  }
  return findings;
}
