import ms from "ms";
import { shortCommit } from "../../../functions/lib/judge/finding.ts";
import type { PastRollout } from "../../../functions/lib/record/history.ts";
import { msOf } from "../../../functions/lib/record/time.ts";
import { printable, type Style } from "../output/terminal.ts";

const HEADINGS = ["WANTED (UTC)", "WORKSPACE", "SOURCE", "REVISION", "OUTCOME", "AFTER", "NOTE"];
const OUTCOME_COLUMN = HEADINGS.indexOf("OUTCOME");

function cellsOf(rollout: PastRollout): string[] {
  const { kind, namespace, name, revision, wantedAt, recordedAt, endedAt, outcome, degraded, reason } = rollout;
  const time = (wantedAt ?? recordedAt).slice(0, 19).replace("T", " ");
  const { orRevision, latest, laterCommits = 1, liveClusters, targetedClusters } = rollout;
  const later = laterCommits > 1 ? `${laterCommits} later commits, up to` : "the later commit";
  const notes = [
    rollout.rollback && "rollback",
    rollout.unchanged && "same content",
    latest && `same content in ${later} ${shortCommit(latest)}`,
    orRevision && `or brought by ${shortCommit(orRevision)}`,
    reason,
  ];
  const ended = liveClusters === undefined ? outcome : `live on ${liveClusters} of ${targetedClusters}`;
  return [
    wantedAt ? time : `by ${time}`,
    namespace,
    `${kind.toLowerCase()}/${name}`,
    shortCommit(revision),
    degraded ? `${ended}, then degraded` : ended,
    wantedAt && endedAt ? ms(Math.max(msOf(endedAt) - msOf(wantedAt), 0)) : "-",
    notes.filter(Boolean).join("; "),
  ].map(printable);
}

/** One rollout to a line, however long. */
export function historyText(rollouts: readonly PastRollout[], { colors }: Style): string {
  const rows = rollouts.map(cellsOf);
  const widths = HEADINGS.map((heading, column) =>
    rows.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), heading.length),
  );
  const paintOf = (outcome: string): ((text: string) => string) => {
    if (/failed|degraded/.test(outcome)) return colors.red;
    return outcome.startsWith("live") ? colors.green : outcome === "blocked" ? colors.yellow : String;
  };
  const line = (cells: readonly string[]): string =>
    cells
      .map((cell, column) => {
        const paint = column === OUTCOME_COLUMN ? paintOf(cell) : String;
        return paint(cell) + " ".repeat((widths[column] ?? 0) - cell.length);
      })
      .join("  ")
      .trimEnd();
  return [colors.bold(line(HEADINGS)), ...rows.map(line), ""].join("\n");
}
