import ms from "ms";
import { shortCommit } from "../../../functions/lib/judge/finding.ts";
import type { PastIncident, PastRollout, Summary } from "../../../functions/lib/record/history.ts";
import { msOf } from "../../../functions/lib/record/time.ts";
import { counted, printable, type Style } from "../output/terminal.ts";

const HEADINGS = ["WANTED (UTC)", "WORKSPACE", "SOURCE", "REVISION", "OUTCOME", "AFTER", "NOTE"];
const INCIDENT_HEADINGS = ["BEGAN (UTC)", "WORKSPACE", "INCIDENT OF", "REVISION", "TROUBLE", "LASTED", "NOTE"];
const OUTCOME_COLUMN = HEADINGS.indexOf("OUTCOME");

export interface Past {
  readonly items: readonly PastRollout[];
  readonly incidents: readonly PastIncident[];
  readonly summary: Summary;
}

function timeText(time: string): string {
  return time.slice(0, 19).replace("T", " ");
}

function cellsOf(rollout: PastRollout): string[] {
  const { kind, namespace, name, revision, wantedAt, recordedAt, endedAt, outcome, degraded, reason } = rollout;
  const time = timeText(wantedAt ?? recordedAt);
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

function incidentCells(incident: PastIncident): string[] {
  const { kind, namespace, name, affected = [], count = 1, revision, type, state, startedAt, endedAt } = incident;
  const names = affected.map(({ displayName }) => displayName);
  const only = name ?? (count === 1 ? names[0] : undefined);
  const notes = [
    incident.reason,
    !only && names.length > 0 && `${names.join(", ")}${count > names.length ? " and more" : ""}`,
    incident.recurring && "it kept coming back",
    endedAt && `until ${timeText(endedAt)}`,
  ];
  return [
    timeText(startedAt),
    namespace,
    only ? `${kind.toLowerCase()}/${only}` : counted(count, kind.toLowerCase()),
    revision ? shortCommit(revision) : "-",
    state ?? type,
    endedAt ? ms(msOf(endedAt) - msOf(startedAt)) : "open",
    notes.filter(Boolean).join("; "),
  ].map(printable);
}

/** Such as `12 rollouts, 25% failed, median 31s to live; 3 incidents, median 5m to recover`. */
function summaryText({ rollouts, failed, medianSecondsToLive, incidents, medianSecondsToRecover }: Summary): string {
  const median = (seconds: number | null, what: string): string =>
    seconds === null ? "" : `, median ${ms(Math.round(seconds * 1000))} to ${what}`;
  const share = rollouts > 0 ? `, ${Math.round((100 * failed) / rollouts)}% failed` : "";
  return `${counted(rollouts, "rollout")}${share}${median(medianSecondsToLive, "live")}; ${counted(incidents, "incident")}${median(medianSecondsToRecover, "recover")}`;
}

export function historyText({ items, incidents, summary }: Past, style: Style): string {
  const tables = [
    table(HEADINGS, items.map(cellsOf), style),
    table(INCIDENT_HEADINGS, incidents.map(incidentCells), style),
  ];
  return `${tables.join("")}${summaryText(summary)}\n`;
}

/** One row to a line, however long, and an empty line after the last. */
function table(headings: readonly string[], rows: readonly string[][], { colors }: Style): string {
  if (rows.length === 0) return "";
  const widths = headings.map((heading, column) =>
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
  return [colors.bold(line(headings)), ...rows.map(line), "", ""].join("\n");
}
