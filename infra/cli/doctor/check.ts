import { messageOf, Problem } from "../../../functions/lib/errors.ts";
import { isFailure } from "../../../functions/lib/kube/api-error.ts";

/** One line of the report. `skipped` is for what is turned off, or what the caller may not look at. */
export interface Check {
  readonly name: string;
  readonly result: "ok" | "failed" | "skipped";
  readonly message: string;
  /** What to do about it. */
  readonly next?: string | undefined;
}

export const ok = (name: string, message: string): Check => ({ name, result: "ok", message });
export const skipped = (name: string, message: string): Check => ({ name, result: "skipped", message });
export const failed = (name: string, message: string, next: string): Check => ({
  name,
  result: "failed",
  message,
  next,
});

/** One check that cannot be made must not hide the others. */
export async function attempted(name: string, check: () => Promise<Check | Check[]>): Promise<Check[]> {
  try {
    return [await check()].flat();
  } catch (error) {
    if (isFailure(error, "denied")) return [skipped(name, `you ${error.message.replace(/; grant .*/, "")}`)];
    if (!(error instanceof Problem)) throw error;
    return [failed(name, messageOf(error), "Mend that, and run doctor again.")];
  }
}
