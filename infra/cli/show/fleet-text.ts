import { HEALTHS, type Health, type Status } from "../../../events/status.ts";
import { groupBy, type NonEmpty } from "../../../functions/lib/collections.ts";
import { byCause, commonCause, findingOf, someOf } from "../../../functions/lib/judge/causes.ts";
import { type Finding, generalised, pending, shortCommit } from "../../../functions/lib/judge/finding.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import {
  basisLines,
  bulletLines,
  nameOf,
  paintOf,
  pastText,
  reachText,
  SEE_ALL,
  textOf,
  type View,
} from "../output/health-text.ts";
import { counted, limit, numberText, type Style, wrapped } from "../output/terminal.ts";

const MAX_MESSAGE_CHARS = 200;
/** From the fullest layout to the tersest: how many causes each block shows. */
const CAUSES_SHOWN = [4, 2, 1];
const LEAST_LINES = 20;
const NOUNS = new Map([
  ["GitRepo", "GitRepo"],
  ["HelmOp", "HelmOp"],
  ["Bundle", "Bundle"],
  ["Cluster", "cluster"],
]);

/** Objects that are not healthy for the same reasons. */
interface Block {
  readonly members: NonEmpty<Status>;
  readonly causes: readonly Finding[];
  /** For clusters: the sources that they hold up. */
  readonly affected: readonly Status[];
}

/** Such as `Troubled: 2 GitRepos and 1 cluster`, for each health that occurs. */
export function tallies(statuses: readonly Status[]): [Health, string][] {
  return HEALTHS.flatMap((health) => {
    const byKind = groupBy(
      statuses.filter((status) => status.health === health),
      ({ kind }): string => kind,
    );
    const counts = [...NOUNS].flatMap(([kind, noun]) =>
      byKind.has(kind) ? counted(byKind.get(kind)?.length ?? 0, noun) : [],
    );
    const label = `${health[0]?.toUpperCase()}${health.slice(1)}`;
    return counts.length > 0 ? [[health, `${label}: ${someOf(counts, counts.length)}`] as [Health, string]] : [];
  });
}

/** The causes that give an object its health. */
export function causesOf(status: Status): Finding[] {
  if (status.health !== "progressing")
    return status.warnings.filter(({ health }) => health === status.health).map(findingOf);
  return [pending(status.kind === "Cluster" ? "" : status.reason)];
}

/**
 * Groups objects of one health by their causes. A cluster's own trouble is shown under the cluster, and not its
 * sources.
 */
function blocksOf(statuses: readonly Status[]): Block[] {
  const isCluster = ({ kind }: Status): boolean => kind === "Cluster";
  const clusterCauses = new Set(
    statuses.filter(isCluster).flatMap((status) => status.warnings.map(({ cause }) => `${refKey(status)} ${cause}`)),
  );
  const isShownUnderCluster = ({ cause, clusters = [] }: Finding): boolean =>
    clusters.length > 0 && clusters.every((cluster) => clusterCauses.has(`${refKey(cluster)} ${cause}`));
  const withoutName = (finding: Finding, { kind, name }: Status): Finding =>
    kind === "Bundle" ? { ...finding, cause: generalised(finding.cause ?? finding.message, name) } : finding;

  const all = statuses.map((status) => ({ status, causes: causesOf(status) }));
  const described = all
    .map(({ status, causes }) => ({
      status,
      causes: causes.filter((cause) => !isShownUnderCluster(cause)).map((cause) => withoutName(cause, status)),
    }))
    .filter(({ causes }) => causes.length > 0);
  const causeOf = commonCause(described.flatMap(({ causes }) => causes));
  const key = ({ causes }: (typeof described)[number]): string =>
    causes
      .map((one) => `${one.type} ${causeOf(one)}`)
      .sort()
      .join("\n");
  return [...groupBy(described, key).values()].map((alike) => {
    const members = alike.map(({ status }) => status) as NonEmpty<Status>;
    const clusters = new Set(members.filter(isCluster).map(refKey));
    const affected = all.filter(
      ({ causes }) =>
        clusters.size > 0 &&
        causes.some((cause) => cause.clusters?.some((one) => clusters.has(refKey(one))) && isShownUnderCluster(cause)),
    );
    const causes = byCause(alike.flatMap((one) => one.causes));
    return { members, causes, affected: affected.map(({ status }) => status) };
  });
}

export function fleetText(view: View, style: Style): string {
  const { statuses, now } = view;
  const { bold, dim } = style.colors;
  const several = new Set(statuses.map(({ namespace }) => namespace)).size > 1;
  const byName = groupBy(statuses, nameOf);
  /** The workspace is given once where they share it, and otherwise with each name that needs it. */
  const namesOf = (some: readonly Status[]): string => {
    const shared = several && some.every(({ namespace }) => namespace === some[0]?.namespace);
    const names = some.map((one) =>
      !shared && byName.get(nameOf(one))?.[1] ? `${nameOf(one)} -n ${one.namespace}` : nameOf(one),
    );
    return someOf(names, limit(3, style)) + (shared ? ` -n ${some[0]?.namespace}` : "");
  };

  const blockLines = ({ members, causes, affected }: Block, causesShown: number): string[] => {
    const [first] = members;
    const source = members.length === 1 && first.kind !== "Cluster" ? first : undefined;
    const reach = source ? `: ${source.revision ? `${shortCommit(source.revision)} ` : ""}${reachText(source)}` : "";
    const past = source && pastText(source, now);
    const options = { indent: 2, now, maxChars: MAX_MESSAGE_CHARS / (causesShown > 1 ? 1 : 2) };
    return [
      ...wrapped(namesOf(members) + reach, 0, style).map(paintOf(first.health, style)),
      ...causes.slice(0, causesShown).flatMap((cause) => bulletLines(cause, options, style)),
      ...(causes.length > causesShown ? [dim(`  and ${counted(causes.length - causesShown, "more cause")}`)] : []),
      ...(affected.length > 0 ? wrapped(`affects ${namesOf(affected)}`, 4, style) : []),
      ...(past ? wrapped(past, 2, style) : []),
    ];
  };

  const blocks = HEALTHS.flatMap((health) =>
    health === "healthy" ? [] : blocksOf(statuses.filter((status) => status.health === health)),
  );
  const foot = [
    ...tallies(statuses).flatMap(([health, text]) => wrapped(text, 0, style).map(bold).map(paintOf(health, style))),
    ...basisLines(view, style),
  ];
  if (statuses.length === 0)
    return textOf([...wrapped("There is no GitRepo, HelmOp, Bundle or cluster here.", 0, style), ...foot]);
  if (blocks.length === 0) return textOf(foot);

  const height = Math.max(style.height - 2, LEAST_LINES);
  const room = height - foot.length - 1;
  let layout: string[][] = [];
  for (const shown of CAUSES_SHOWN) {
    layout = blocks.slice(0, height).map((block) => blockLines(block, limit(shown, style)));
    if (layout.flat().length <= room) return textOf([...layout.flat(), "", ...foot]);
  }

  // The worst come in full, and the rest by name.
  const fitting = layout.filter((_, index) => index === 0 || layout.slice(0, index + 1).flat().length <= room - 3);
  const rest = blocks.slice(fitting.length).flatMap(({ members }) => members);
  const also =
    rest.length > 0 ? wrapped(`${numberText(rest.length)} more: ${namesOf(rest)}; ${SEE_ALL}`, 0, style) : [];
  return textOf([...fitting.flat(), ...also.map(dim), "", ...foot]);
}
