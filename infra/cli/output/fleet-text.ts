import { groupBy, type NonEmpty } from "../../../functions/lib/collections.ts";
import { refKey } from "../../../functions/lib/kube/kind.ts";
import { type Cause, causeKey, causesOf, someOf } from "../../../functions/lib/rollout/causes.ts";
import { shortCommit } from "../../../functions/lib/rollout/finding.ts";
import type { Health, Item } from "../../../functions/lib/rollout/items.ts";
import { type Basis, basisLines, bulletLines, paintOf, reachText, SEE_JSON, textOf } from "./health-text.ts";
import { counted, numberText, type Style, wrapped } from "./terminal.ts";

const MAX_MESSAGE_CHARS = 200;
/** From the fullest layout to the tersest: how many causes each block shows. */
const CAUSES_SHOWN = [4, 2, 1];
const NOUNS = new Map([
  ["GitRepo", "GitRepo"],
  ["HelmOp", "HelmOp"],
  ["Bundle", "Bundle"],
  ["Cluster", "cluster"],
]);

/** Items that are not healthy for the same reasons. */
interface Block {
  readonly items: NonEmpty<Item>;
  readonly causes: readonly Cause[];
  /** For clusters: what their silence troubles. */
  readonly affected: readonly Item[];
}

function census(items: readonly Item[]): string {
  const byKind = groupBy(items, ({ kind }) => kind);
  const counts = [...NOUNS].flatMap(([kind, noun]) => {
    const count = byKind.get(kind)?.length;
    return count ? counted(count, noun) : [];
  });
  return someOf(counts, counts.length);
}

/** A silent agent is said once, under its cluster, and items with the same causes share a block. */
function blocksOf(items: readonly Item[]): Block[] {
  const silent = new Set(items.filter(({ kind }) => kind === "Cluster").map(refKey));
  const saidElsewhere = ({ type, clusters }: Cause): boolean =>
    type === "agent-silent" && clusters.length > 0 && clusters.every((cluster) => silent.has(refKey(cluster)));
  const ownCauses = ({ health, causes, progress }: Item): Cause[] =>
    health === "troubled"
      ? causes.filter((cause) => cause.troubled && !saidElsewhere(cause))
      : [{ type: "pending", message: progress?.reason ?? "", troubled: false, clusters: [] }];
  const anonymous = (cause: Cause, { kind, name }: Item): Cause =>
    kind === "Bundle" ? { ...cause, cause: (cause.cause ?? cause.message).replaceAll(name, "*") } : cause;

  const described = items
    .map((item) => ({ item, causes: ownCauses(item).map((cause) => anonymous(cause, item)) }))
    .filter(({ causes }) => causes.length > 0);
  return [...groupBy(described, ({ causes }) => causes.map(causeKey).sort().join("\n")).values()].map((alike) => {
    const members = alike.map(({ item }) => item) as NonEmpty<Item>;
    const clusters = new Set(members.filter(({ kind }) => kind === "Cluster").map(refKey));
    const isAffected = ({ causes }: Item): boolean =>
      causes.some((cause) => saidElsewhere(cause) && cause.clusters.some((cluster) => clusters.has(refKey(cluster))));
    const sightings = alike
      .flatMap(({ causes }) => causes)
      .flatMap((finding) =>
        (finding.clusters.length > 0 ? finding.clusters : [undefined]).map((cluster) => ({ finding, cluster })),
      );
    return { items: members, causes: causesOf(sightings), affected: clusters.size > 0 ? items.filter(isAffected) : [] };
  });
}

export interface FleetLayout extends Style {
  /** The lines that the view should fit in. */
  readonly height: number;
}

export function fleetText(items: readonly Item[], basis: Basis, style: FleetLayout): string {
  const { bold, dim } = style.colors;
  const withHealth = (health: Health): Item[] => items.filter((item) => item.health === health);
  const several = new Set(items.map(({ namespace }) => namespace)).size > 1;
  const nameOf = ({ kind, displayName }: Item): string => `${kind.toLowerCase()}/${displayName}`;

  const title = ({ items: members }: Block): string => {
    const [{ namespace, progress }] = members;
    const where = several && members.every((item) => item.namespace === namespace) ? ` -n ${namespace}` : "";
    const names = someOf(members.map(nameOf)) + where;
    if (members.length > 1 || !progress) return names;
    return `${names}: ${progress.revision && `${shortCommit(progress.revision)} `}${reachText(progress)}`;
  };
  const blockLines = (block: Block, causesShown: number): string[] => {
    const { causes, affected, items: members } = block;
    const options = { indent: 2, now: basis.clock.now, maxChars: MAX_MESSAGE_CHARS / (causesShown > 1 ? 1 : 2) };
    return [
      ...wrapped(title(block), 0, style).map(paintOf(members[0].health, style)),
      ...causes.slice(0, causesShown).flatMap((cause) => bulletLines(cause, options, style)),
      ...(causes.length > causesShown ? [dim(`  and ${counted(causes.length - causesShown, "more cause")}`)] : []),
      ...(affected.length > 0 ? wrapped(`affects ${someOf(affected.map(nameOf))}`, 4, style) : []),
    ];
  };
  const tally = (health: Health): string[] => {
    const some = withHealth(health);
    const label = `${health[0]?.toUpperCase()}${health.slice(1)}`;
    return some.length > 0
      ? wrapped(`${label}: ${census(some)}`, 0, style)
          .map(bold)
          .map(paintOf(health, style))
      : [];
  };

  const blocks = [...blocksOf(withHealth("troubled")), ...blocksOf(withHealth("progressing"))];
  const foot = [...tally("troubled"), ...tally("progressing"), ...tally("healthy"), ...basisLines(basis, style)];
  if (items.length === 0) return textOf(["There is no GitRepo, HelmOp, Bundle or cluster here.", ...foot]);
  if (blocks.length === 0) return textOf(foot);

  const room = style.height - foot.length - 1;
  const layouts = CAUSES_SHOWN.map((shown) => blocks.slice(0, style.height).map((block) => blockLines(block, shown)));
  const layout = layouts.find((one) => one.flat().length <= room);
  if (layout) return textOf([...layout.flat(), "", ...foot]);

  // The worst come in full, and the rest by name.
  const terse = layouts.at(-1) ?? [];
  const fitting = terse.filter((_, index) => index === 0 || terse.slice(0, index + 1).flat().length <= room - 3);
  const rest = blocks.slice(fitting.length).flatMap((block) => block.items.map(nameOf));
  const also = rest.length > 0 ? `${numberText(rest.length)} more: ${someOf(rest)}; ${SEE_JSON}` : undefined;
  return textOf([...fitting.flat(), ...(also ? wrapped(also, 0, style).map(dim) : []), "", ...foot]);
}
