import { ApiError } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Query } from "../kube/kind.ts";
import { allow } from "../timing.ts";
import type { Table } from "./table.ts";

const ANSWER_MS = 5000;
/** Longer than we wait, so that a proxy which holds a stream back until its end fails the probe. */
const PROBE_SECONDS = 10;

/**
 * Whether a watch of the table's kind gets through to us. Silence cannot tell, since many servers send no bookmarks
 * for a quiet kind. So this opens a watch that the server must answer at once: from version 0 it replays an object
 * that we know, and from version 1 it reports in the stream that the version is too old.
 */
export async function watchesGetThrough(
  client: KubeClient,
  table: Table,
  query: Query,
  signal: AbortSignal,
): Promise<boolean> {
  signal.throwIfAborted();
  const known = table.any();
  const [selected, version] = known ? [{ namespace: known.namespace, name: known.name }, "0"] : [query, "1"];
  const probe = new AbortController();
  const close = (): void => probe.abort();
  signal.addEventListener("abort", close);
  try {
    const events = await client.watch(table.model, selected, { version, seconds: PROBE_SECONDS }, probe.signal);
    const answer = events[Symbol.asyncIterator]()
      .next()
      .then(
        ({ done }) => !done,
        (error: unknown) => error instanceof ApiError,
      );
    const answered = await allow(ANSWER_MS, answer);
    signal.throwIfAborted();
    return answered ?? false;
  } finally {
    signal.removeEventListener("abort", close);
    close();
  }
}
