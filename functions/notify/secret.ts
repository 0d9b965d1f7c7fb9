import { secretReader } from "../lib/lambda/secret.ts";
import { parseDestinations } from "./config.ts";
import type { Configuration } from "./notifier.ts";

/** Reads the secret each time: a destination that a cache hid would miss the rollout that begins now. */
export function secretDestinations(secretId: string): () => Promise<Configuration> {
  const read = secretReader(secretId);
  let last: { readonly text: string; readonly destinations: Configuration["destinations"] } | undefined;
  return async () => {
    const { text, writtenAt } = await read();
    // The same objects keep a GitHub App's tokens.
    if (last?.text !== text) last = { text, destinations: parseDestinations(`the secret "${secretId}"`, text) };
    return { destinations: last.destinations, changedAt: writtenAt };
  };
}
