import { ApiError } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Query } from "../kube/kind.ts";
import { withDeadline } from "../timing.ts";
import type { Table } from "./table.ts";

/** The server sends a bookmark, if it has one, about 2 s before the end. */
const PROBE_SECONDS = 6;
/** Past that bookmark and short of the end, so that a proxy which holds a stream back until its end fails the probe. */
const ANSWER_MS = 5500;
const DEADLINE_MS = 60_000;

/**
 * Whether a watch of the table's kind gets through to us. Silence cannot tell, since many servers send no bookmarks
 * for a quiet kind. So this opens a watch that the server must answer: from version 0 it replays an object that we know.
 *
 * For an empty table no one version gets an answer from every server, so it asks from two. From 0, a server with
 * streaming lists (Kubernetes 1.32, and 1.34 on) marks the end of the replay. From 1, a server says that the version is
 * too old, unless its cache began with an empty etcd: then it sends a bookmark, once etcd has told it of any progress.
 */
export async function watchesGetThrough(
  client: KubeClient,
  table: Table,
  query: Query,
  signal: AbortSignal,
): Promise<boolean> {
  const known = table.any();
  const [selected, versions] = known ? [{ namespace: known.namespace, name: known.name }, ["0"]] : [query, ["0", "1"]];
  const answered = await withDeadline(DEADLINE_MS, signal, async (probe) => {
    const streams = await Promise.all(
      versions.map((version) => client.watch(table.model, selected, { version, seconds: PROBE_SECONDS }, probe)),
    );
    // Only silence after the server has accepted the watch counts against the way to it.
    return withDeadline(ANSWER_MS, probe, () => Promise.any(streams.map(firstWord))).catch(() => false);
  });
  signal.throwIfAborted();
  return answered;
}

/** Rejects unless the stream brings an event, or an error of the server's. */
async function firstWord(events: AsyncIterable<unknown>): Promise<true> {
  try {
    for await (const _ of events) return true;
  } catch (error) {
    if (error instanceof ApiError) return true;
  }
  throw new Error("the stream brought nothing");
}
