import { Problem } from "../../functions/lib/errors.ts";
import type { Json } from "../../functions/lib/json.ts";
import type { Admin } from "./admin.ts";
import { until } from "./until.ts";

/** A right value must also stay right. This outlasts the pacing of a small scope, so each step stands alone. */
const MUST_STAY_MS = 400;

export interface Step {
  readonly change: string;
  act(admin: Admin): Promise<unknown>;
  readonly expected: string;
}

export interface Story {
  readonly title: string;
  /** Sets the scene. */
  readonly opening: Step;
  readonly steps: readonly Step[];
  /** The values in question, from the server. */
  read(admin: Admin): Promise<string>;
}

export interface Played {
  readonly change: string;
  readonly before: string;
  readonly after: string;
  /** From the start of the change until the server showed the expected value. */
  readonly ms: number;
}

export function shown(value: Json): string {
  return value === undefined ? "absent" : String(value);
}

/** Needs fleet-status to be at work on the cluster, and fails if a value does not come right. */
export async function* play(admin: Admin, story: Story): AsyncIterable<Played> {
  let value = "";
  for (const step of [story.opening, ...story.steps]) {
    const before = value;
    const startedAt = performance.now();
    await step.act(admin);
    await until(
      () => `"${step.expected}" after "${step.change}"; the server has "${value}"`,
      async () => {
        value = await story.read(admin);
        return value === step.expected;
      },
    );
    const ms = performance.now() - startedAt;
    await until("the value to stay", async () => {
      const now = await story.read(admin);
      if (now !== value) throw new Problem(`after "${step.change}", "${value}" did not stay: the server has "${now}"`);
      return performance.now() - startedAt > ms + MUST_STAY_MS;
    });
    if (step !== story.opening) yield { change: step.change, before, after: value, ms };
  }
}
