import { InvalidArgumentError, Option } from "commander";
import ms, { type StringValue } from "ms";
import { namespaceName, objectName } from "../../events/scope.ts";
import { messageOf } from "../../functions/lib/errors.ts";
import { BUNDLE, CLUSTER, GIT_REPO, HELM_OP } from "../../functions/lib/fleet/kinds.ts";
import { DEFAULT_GRACE_MS } from "../../functions/lib/judge/clock.ts";
import type { Name } from "../../functions/lib/judge/selection.ts";
import type { Quorum } from "../../functions/lib/judge/verdict.ts";
import type { Kind } from "../../functions/lib/kube/kind.ts";
import { isLabelValue, parseSelector, type Selector } from "../../functions/lib/kube/selector.ts";
import { isRepairSlice } from "../../functions/lib/reconcile/repair-slice.ts";
import { type Settings, statedFleetVersion } from "../../functions/lib/reconcile/settings.ts";
import type { Slice } from "../../functions/lib/reconcile/slice.ts";
import { SLICES } from "../../functions/slices.ts";
import type { Address } from "../daemon/server.ts";

export interface ClusterFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
}

export interface SliceFlags extends ClusterFlags, Settings {
  readonly slice?: readonly string[];
}

export interface OutputFlags {
  readonly output?: "json";
}

export interface FileFlags {
  readonly filename?: readonly string[];
}

const SLICE_NAMES = SLICES.map(({ name }) => name);
/** setTimeout takes no more than 24.8 days. */
const MAX_DURATION_MS = 24 * 86_400_000;

/** Records that nobody keeps are no drift, so a command that only checks leaves them out unless they are named. */
export function chosenSlices({ slice }: Pick<SliceFlags, "slice">, keepsRecords: boolean): readonly Slice[] {
  return SLICES.filter((one) => slice?.includes(one.name) ?? (keepsRecords || isRepairSlice(one)));
}

function refuse(reason: string): never {
  throw new InvalidArgumentError(reason);
}

function parsing<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      return refuse(messageOf(error));
    }
  };
}

function repeatable<T>(parse: (text: string) => T): (text: string, earlier?: readonly T[]) => T[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}

/** A second one would silently take the place of the first, and so change what passes. */
function once<T>(parse: (text: string) => T): (text: string, earlier?: T) => T {
  return (text, earlier) =>
    earlier === undefined ? parse(text) : refuse("Give it once; join selectors with a comma.");
}

function parseAge(text: string): number {
  const duration = /^\d+(\.\d+)?[smhd]$/.test(text) ? ms(text as StringValue) : 0;
  return duration >= 1000 ? duration : refuse("Give a duration of 1s or more, such as 90s, 15m or 1h.");
}

/** For a timer, which cannot wait for longer. */
function parseDuration(text: string): number {
  const duration = parseAge(text);
  return duration <= MAX_DURATION_MS ? duration : refuse("Give a duration of 24d or less.");
}

function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(text) ?? [];
  const host = bracketed ?? plain;
  return host !== undefined && Number(port) < 65_536
    ? { host, port: Number(port) }
    : refuse("Give HOST:PORT, such as 127.0.0.1:8080.");
}

/** Reads NAME or KIND/NAME, for these kinds. */
function nameParser(kinds: readonly Kind[]): (text: string) => Name {
  const forms = kinds.map(({ kind }) => `${kind.toLowerCase()}/NAME`).join(", ");
  return (text) => {
    const [name = "", prefix, ...extra] = text.split("/").reverse();
    const kind = kinds.find((one) => [one.kind.toLowerCase(), one.plural].includes(prefix?.toLowerCase() ?? ""));
    if ((prefix !== undefined && !kind) || extra.length > 0)
      refuse(`Give NAME or one of ${forms}, and the namespace with -n.`);
    // A cluster's display name is a label's value.
    const valid = objectName.safeParse(name).success || (kind === CLUSTER && name !== "" && isLabelValue(name));
    return valid ? { kind: kind?.kind, name } : refuse("That is not a valid object name.");
  };
}

export const parseShown = repeatable(nameParser([GIT_REPO, HELM_OP, BUNDLE, CLUSTER]));
export const parseSource = nameParser([GIT_REPO, HELM_OP]);
export const parseAwaited = repeatable(nameParser([GIT_REPO, HELM_OP, BUNDLE]));

function parseQuorum(text: string): Quorum {
  if (/^[1-9]\d{0,6}$/.test(text)) return { clusters: Number(text) };
  const percent = /^\d{1,3}(\.\d+)?%$/.test(text) ? Number.parseFloat(text) : 0;
  return percent > 0 && percent <= 100 ? { percent } : refuse("Give a number from 1, or a share such as 95%.");
}

function parseNamespace(text: string): string {
  return namespaceName.safeParse(text).success ? text : refuse("That is not a valid namespace name.");
}

const nonEmpty = (text: string): string => text || refuse("It is empty.");

/** An empty selector, as from an unset variable, would select everything. */
const parseLabels = (text: string): Selector => parsing(parseSelector)(nonEmpty(text.trim()));

export const FLAGS = {
  kubeconfig: new Option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, or in-cluster").argParser(nonEmpty),
  context: new Option("--context <name>", "the kubeconfig's context to use").argParser(nonEmpty),
  namespace: new Option("-n, --namespace <name>", "one workspace only (default: all)").argParser(
    (text, earlier?: string) =>
      earlier === undefined ? parseNamespace(text) : refuse("This command serves one workspace, or all. Give -n once."),
  ),
  namespaces: new Option("-n, --namespace <name>", "repeatable: these workspaces (default: all)").argParser(
    repeatable(parseNamespace),
  ),
  allNamespaces: new Option("-A, --all-namespaces", "every workspace, which is the default").conflicts("namespace"),
  slice: new Option("--slice <name>", `repeatable: ${SLICE_NAMES.join(", ")} (default: all)`).argParser(
    repeatable((text) => (SLICE_NAMES.includes(text) ? text : refuse(`The slices are ${SLICE_NAMES.join(", ")}.`))),
  ),
  capiSelector: new Option("--capi-selector <labels>", "count only these Cluster API clusters").argParser(
    parsing(parseSelector),
  ),
  fleetVersion: new Option("--fleet-version <version>", "where the controller's image does not tell it").argParser(
    parsing(statedFleetVersion),
  ),
  dryRun: new Option("--dry-run", "report what is wrong, and write nothing"),
  records: new Option("--records", "with --dry-run, still write the FleetRollouts"),
  since: new Option("--since <duration>", "only what changed in this time, such as 1h").argParser(parseAge),
  output: new Option("-o, --output <format>", "print for programs").choices(["json"]),
  format: new Option("-o, --output <format>", "for programs, every row, or a CI job's summary").choices([
    "json",
    "wide",
    "markdown",
  ]),
  selector: new Option("-l, --selector <labels>", "the sources with these labels").argParser(once(parseLabels)),
  clusterGroup: new Option("--cluster-group <name>", "only the clusters of this ClusterGroup count").argParser(
    once((text) => (objectName.safeParse(text).success ? text : refuse("That is not a valid object name."))),
  ),
  clusterSelector: new Option("--cluster-selector <labels>", "only the clusters with these labels count").argParser(
    once(parseLabels),
  ),
  skipSuspended: new Option(
    "--skip-suspended",
    "clusters that are paused, off schedule or offline as planned do not count",
  ),
  git: new Option(
    "--git <dir>",
    "a clone: its HEAD, or a later commit, in the GitRepos that follow its branch",
  ).argParser(nonEmpty),
  branch: new Option("--branch <name>", "with --git (default: the one checked out, else the CI job's)").argParser(
    nonEmpty,
  ),
  watch: new Option("-w, --watch", "keep the view current").conflicts(["filename", "exitCode"]),
  filename: new Option("-f, --filename <path>", "repeatable: a file, folder or fleet dump, or - for stdin")
    .argParser(repeatable(nonEmpty))
    .conflicts(["kubeconfig", "context"]),
  listen: new Option("--listen <host:port>", "serve /healthz, /readyz and /metrics").argParser(parseAddress),
  sweepInterval: new Option("--sweep-interval <duration>", "check everything this often; 0 for never")
    .argParser((text) => (text === "0" ? 0 : parseDuration(text)))
    .default(3_600_000, "1h"),
  notify: new Option("--notify <file>", "tell the destinations in this file about rollouts").argParser(nonEmpty),
  destination: new Option("--destination <name>", "repeatable: only these (default: all)").argParser(
    repeatable(String),
  ),
  testCommit: new Option("--commit <url>", "post a test status on this commit (default: only check a forge's token)"),
  skipPod: new Option("--skip-pod", "for a run that you keep going without the chart"),
  bus: new Option("--bus <name>", "the EventBridge bus, by name or ARN").argParser(nonEmpty).makeOptionMandatory(),
  checkInInterval: new Option(
    "--check-in-interval <duration>",
    "how often agents check in (default: from Fleet's settings, else 15m)",
  ).argParser(parseDuration),
  exitCode: new Option("--exit-code", "exit 1 if anything shown is troubled"),
  revision: new Option(
    "--revision <revision>",
    "a commit, pinned tag or chart version (default: the one wanted now)",
  ).argParser((text) => (/^[!-~]{1,255}$/.test(text) ? text : refuse("Give a commit, a tag or a chart version."))),
  timeout: new Option("--timeout <duration>", "give up after this; 0 to look once")
    .argParser((text) => (/^0[smh]?$/.test(text) ? 0 : parseDuration(text)))
    .default(600_000, "10m"),
  minClusters: new Option(
    "--min-clusters <count>",
    "pass once this many clusters run it, as N or P% (default: all)",
  ).argParser(parseQuorum),
  grace: new Option("--grace <duration>", "how long an error that Fleet retries may stand")
    .argParser(parseDuration)
    .default(DEFAULT_GRACE_MS, "60s"),
  afterPoll: new Option("--after-poll", "pass only if a later poll still finds the commit"),
  asOf: new Option("--as-of <time>", "judge check-ins and polls as of this time, or now").argParser((text) => {
    if (text === "now") return Date.now();
    return (
      (/^\d{4}-\d\d-\d\dT/.test(text) && Date.parse(text)) ||
      refuse("Give a time such as 2026-05-01T12:00:00Z, or now.")
    );
  }),
};
