import { isOpen } from "../../events/incident.ts";
import { isRolloutEvent, isSetback } from "../../events/record.ts";
import { groupBy } from "../lib/collections.ts";
import type { Source } from "../lib/fleet/source.ts";
import { byBytes } from "../lib/json.ts";
import { refKey } from "../lib/kube/kind.ts";
import { recordedAt } from "./ledger.ts";
import type { Debt } from "./queue.ts";

/** A debt, and its record's source. A workspace has none, and nor has the record of a deleted source. */
export interface Item {
  readonly debt: Debt;
  readonly source: Source | undefined;
}

/** What is owed ends with a rollout that has failed, or with an incident that opens. */
function isBadNews({ record, owed }: Debt): boolean {
  const waiting = record.journal?.transitions.filter(({ sequence }) => sequence >= owed.sequence) ?? [];
  const incident = waiting.at(-1)?.incident;
  return isSetback(waiting.findLast(isRolloutEvent)) || (incident !== undefined && isOpen(incident));
}

function repositoryOf(source: Source | undefined): string {
  return source?.repo ?? "";
}

/**
 * The order in which to send. Repositories take turns, beginning after that of the `last` message, and bad news
 * goes first within each turn. It follows from the records alone, so every process begins with the same one.
 */
export function inTurns(items: readonly Item[], last: Source | undefined): Item[] {
  const ranked = items.map((item) => {
    const { record, owed } = item.debt;
    const isUrgent = isBadNews(item.debt);
    return { item, isUrgent, failures: owed.failures, at: recordedAt(record, owed.sequence), key: refKey(record) };
  });
  // The message with the fewest failed tries goes first, so that one which always fails holds up no other.
  ranked.sort((a, b) => a.failures - b.failures || +b.isUrgent - +a.isUrgent || a.at - b.at || byBytes(a.key, b.key));

  const previous = repositoryOf(last);
  return [...groupBy(ranked, ({ item }) => repositoryOf(item.source))]
    .flatMap(([repository, own]) =>
      own.map(({ item, isUrgent, failures }, index) => ({
        item,
        repository,
        turn: index + Number(repository === previous),
        goesFirst: isUrgent && failures === 0 && repository !== previous,
        // The round robin goes by name, and has passed this repository.
        isPassed: byBytes(repository, previous) <= 0,
      })),
    )
    .sort(
      (a, b) =>
        a.turn - b.turn ||
        +b.goesFirst - +a.goesFirst ||
        +a.isPassed - +b.isPassed ||
        byBytes(a.repository, b.repository),
    )
    .map(({ item }) => item);
}
