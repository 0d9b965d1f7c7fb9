import ms from "ms";
import { type ClusterPicture, type Picture, shortCommit, type Warning } from "../../show/picture.ts";
import { clipped, counted, numberText, printable, type Style, wrapped } from "./terminal.ts";

const MAX_DETAILS = 6;
const MAX_MESSAGE_CHARS = 300;
const HEADS = ["CLUSTER", "STATE", "READY", "WANTED", "CHECK-IN"];
const GAP = 2;

function cellsOf(cluster: ClusterPicture, picture: Picture): string[] {
  const { resourceCounts: counts, wantedCommits, lastCheckIn } = cluster;
  const [commit = "-", ...otherCommits] = wantedCommits.map(shortCommit);
  const silentMs = Math.max(Date.parse(picture.asOf) - Date.parse(lastCheckIn ?? ""), 0);
  return [
    cluster.namespace === picture.namespace ? cluster.name : `${cluster.namespace}/${cluster.name}`,
    cluster.state,
    counts ? `${counts.ready}/${counts.desiredReady}` : "-",
    otherCommits.length > 0 ? `${commit} +${otherCommits.length}` : commit,
    lastCheckIn ? `${silentMs < 1000 ? "0s" : ms(silentMs)} ago` : "unknown",
  ].map(printable);
}

function warningLines({ message }: Warning, indent: number, style: Style): string[] {
  const text = clipped(message, MAX_MESSAGE_CHARS);
  return wrapped(text.replace(/\s+/g, " "), indent + 2, style).map((line, index) =>
    style.colors.yellow(index === 0 ? `${" ".repeat(indent)}! ${line.trimStart()}` : line),
  );
}

function detailLines({ warnings, resources }: ClusterPicture, style: Style): string[] {
  const resourceLines = resources.map(({ problem, kind, namespace, name }) =>
    wrapped(`${problem}: ${kind} ${namespace && `${namespace}/`}${name}`, 2, style),
  );
  const capped = (details: string[][]): string[] => [
    ...details.slice(0, MAX_DETAILS).flat(),
    ...(details.length > MAX_DETAILS
      ? [style.colors.dim(`  and ${details.length - MAX_DETAILS} more; -o json has them all`)]
      : []),
  ];
  return [...capped(warnings.map((warning) => warningLines(warning, 2, style))), ...capped(resourceLines)];
}

function tableLines(picture: Picture, style: Style): string[] {
  const { bold, green, red, yellow } = style.colors;
  const rows = picture.clusters.map((cluster) => ({ cluster, cells: cellsOf(cluster, picture) }));
  const [nameWidth = 0, ...widths] = HEADS.map(
    (head, column) =>
      rows.reduce((widest, { cells }) => Math.max(widest, cells[column]?.length ?? 0), head.length) + GAP,
  );
  const room = Math.min(nameWidth, Math.max(style.width + GAP - widths.reduce((a, b) => a + b, 0), 12));

  // A name is never cut, since it is what people copy: a long one gets a line of its own.
  const row = ([name = "", ...cells]: readonly string[], paintState: (text: string) => string): string[] => {
    const [state = "", ...rest] = cells.map((cell, column) => cell.padEnd(widths[column] ?? 0));
    const fits = name.length + GAP <= room;
    return [
      ...(fits ? [] : [name]),
      `${(fits ? name : "").padEnd(room)}${paintState(state)}${rest.join("")}`.trimEnd(),
    ];
  };
  const paintOf = ({ state, warnings }: ClusterPicture): typeof red => {
    if (state === "ErrApplied") return red;
    return state === "Ready" && warnings.length === 0 ? green : yellow;
  };
  return [
    ...row(HEADS, String).map(bold),
    ...rows.flatMap(({ cluster, cells }) => [...row(cells, paintOf(cluster)), ...detailLines(cluster, style)]),
  ];
}

export function pictureText(picture: Picture, style: Style): string {
  const { kind, namespace, name, commit, clusters, warnings } = picture;
  const ready = clusters.filter(({ state }) => state === "Ready");
  const silent = ready.filter((cluster) => cluster.warnings.some(({ type }) => type === "agent-silent")).length;
  const summary = `${numberText(ready.length)} of ${counted(clusters.length, "cluster")} Ready`;
  const lines = [
    ...wrapped(`${kind} ${namespace}/${name}${commit ? ` wants ${shortCommit(commit)}` : ""}`, 0, style).map(
      style.colors.bold,
    ),
    silent > 0 ? `${summary}, ${silent} of them with a silent agent` : summary,
    ...warnings.flatMap((warning) => warningLines(warning, 0, style)),
    ...(clusters.length > 0 ? ["", ...tableLines(picture, style)] : []),
  ];
  return `${lines.join("\n")}\n`;
}
