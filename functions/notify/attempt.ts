import { codeOf } from "../lib/errors.ts";
import { withDeadline } from "../lib/timing.ts";
import { Undelivered } from "./destination.ts";

/** Standard Webhooks asks for this much, and GitLab can wait 10 s for a lock. */
export const SEND_DEADLINE_MS = 15_000;

/** Gives one call of a destination its deadline. Any other library's error could quote a secret, so none gets out. */
export async function attempt<T>(
  signal: AbortSignal,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T | Undelivered> {
  try {
    return await withDeadline(SEND_DEADLINE_MS, signal, call);
  } catch (error) {
    if (error instanceof Undelivered) return error;
    const name = error instanceof Error ? error.name : "error";
    if (name === "TimeoutError") return new Undelivered("unavailable", `no answer in ${SEND_DEADLINE_MS / 1000} s`);
    const remedy = /CERT|SIGNATURE/.test(codeOf(error) ?? "")
      ? "name its certificate authority in NODE_EXTRA_CA_CERTS"
      : "check its address, and the proxy or network path to it";
    return new Undelivered("unavailable", `cannot reach it (${codeOf(error) ?? name}); ${remedy}`);
  }
}
