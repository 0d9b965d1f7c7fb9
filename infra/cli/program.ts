import { Argument, Command, type Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { FLAGS, parseAwaited, parseShown, parseSource } from "./flags.ts";
import { printableLines } from "./output/terminal.ts";

const CLUSTER = [FLAGS.kubeconfig, FLAGS.context, FLAGS.namespace, FLAGS.allNamespaces];
const COMPUTATION = [FLAGS.slice, FLAGS.capiSelector, FLAGS.fleetVersion];
const SELECTING = [FLAGS.selector, FLAGS.clusterGroup, FLAGS.clusterSelector];
const JUDGING = [
  FLAGS.filename,
  FLAGS.kubeconfig,
  FLAGS.context,
  FLAGS.namespaces,
  FLAGS.allNamespaces,
  FLAGS.checkInInterval,
  FLAGS.asOf,
  FLAGS.format,
];

/** Each command is loaded when it runs, so that none pays for another's libraries. */
export function buildProgram(invokedAs = "fleet-status"): Command {
  const examples = (uses: readonly string[]): string =>
    `\nExamples:\n${uses.map((use) => `  ${invokedAs} ${use}`).join("\n")}`;

  const program = new Command(invokedAs)
    .description("Tells the truth about Rancher Fleet's rollouts, and keeps its status right.")
    .version(manifest.version)
    .configureOutput({ outputError: (message, write) => write(printableLines(message)) })
    .showHelpAfterError("(add --help for the usage)")
    .exitOverride()
    .addHelpText("after", examples(["show", "wait web -n fleet-default", "check", "backfill --help"]));

  const command = (name: string, summary: string, flags: readonly Option[], uses: readonly string[]): Command => {
    const added = program.command(name).description(summary).addHelpText("after", examples(uses));
    for (const flag of flags) added.addOption(flag);
    return added;
  };

  command(
    "show",
    "Show what is in trouble, worst first, or one source, Bundle or cluster in detail.",
    [...SELECTING, FLAGS.watch, FLAGS.exitCode, ...JUDGING],
    [
      "show",
      "show web -n fleet-default",
      "show -l team=shop -o wide",
      "show cluster/oslo -o json",
      "show -f support-bundle.zip",
    ],
  )
    .argument("[names...]", "NAME, or gitrepo/, helmop/, bundle/ or cluster/NAME", parseShown)
    .action(async (names, flags) => (await import("./show/command.ts")).show(names, flags));

  command(
    "wait",
    "Wait until a revision is live on every cluster. Exits 0 if it is, 1 if it is not, 2 if we cannot tell.",
    [
      FLAGS.git,
      FLAGS.branch,
      FLAGS.revision,
      ...SELECTING,
      FLAGS.skipSuspended,
      FLAGS.minClusters,
      FLAGS.timeout,
      FLAGS.grace,
      FLAGS.afterPoll,
      ...JUDGING,
    ],
    [
      "wait --git .",
      "wait --git . --cluster-group canary",
      'wait web -n fleet-default --revision "$(git rev-parse HEAD)"',
      "wait helmop/redis --revision 20.1.0 --min-clusters 95%",
    ],
  )
    .argument("[names...]", "NAME, or gitrepo/, helmop/ or bundle/NAME", parseAwaited)
    .action(async (names, flags) => (await import("./wait/command.ts")).wait(names, flags));

  command(
    "history",
    "List the recorded rollouts and incidents, newest first.",
    [FLAGS.since, FLAGS.filename, ...CLUSTER, FLAGS.output],
    ["history --since 1h", "history web -n fleet-default", "history -f fleetrollouts.yaml -o json"],
  )
    .argument("[name]", "NAME, or gitrepo/ or helmop/NAME", parseSource)
    .action(async (name, flags) => (await import("./history/command.ts")).history(name, flags));

  command(
    "check",
    "Report what is wrong, and write nothing. Exits 0 for no drift, 1 for drift, 2 for trouble.",
    [FLAGS.filename, ...CLUSTER, ...COMPUTATION, FLAGS.output],
    ["check", "check -n fleet-default --slice group-count -o json", "check -f fleet-dump.tgz"],
  ).action(async (flags) => (await import("./check/check.ts")).check(flags));

  command(
    "backfill",
    "Repair everything once.",
    [...CLUSTER, ...COMPUTATION, FLAGS.dryRun, FLAGS.output],
    ["backfill --dry-run", "backfill -n fleet-default --slice commit-label"],
  ).action(async (flags) => (await import("./check/backfill.ts")).backfillOnce(flags));

  command(
    "run",
    "Keep repairing, in this one process.",
    [...CLUSTER, ...COMPUTATION, FLAGS.dryRun, FLAGS.records, FLAGS.notify, FLAGS.sweepInterval, FLAGS.listen],
    ["run --context management --dry-run", "run -n fleet-default --listen 127.0.0.1:8080"],
  ).action(async (flags) => (await import("./run/run.ts")).run(flags));

  command(
    "forward",
    "Announce drift to EventBridge, for the Lambda functions to repair.",
    [FLAGS.bus, ...CLUSTER, FLAGS.slice, FLAGS.listen],
    ["forward --bus fleet-status-prod", "forward --bus fleet-status-prod -n fleet-default"],
  ).action(async (flags) => (await import("./run/forward.ts")).forward(flags));

  command(
    "notify",
    "Send each destination a test message, and say what it answered. Exits 1 if any refused.",
    [FLAGS.destination, FLAGS.testCommit, FLAGS.output],
    ["notify destinations.yaml", "notify destinations.yaml --destination ops"],
  )
    .argument("<file>", "the file of destinations, or - for stdin")
    .action(async (file, flags) => (await import("./notify/command.ts")).notify(file, flags));

  command(
    "doctor",
    "Check that an installation works, and say what to do where it does not. Exits 1 if anything is amiss.",
    [...CLUSTER, FLAGS.skipPod, FLAGS.output],
    ["doctor", "doctor destinations.yaml", "doctor -n team-shop"],
  )
    .argument("[file]", "the file of destinations, to see which sources each one matches")
    .action(async (file, flags) => (await import("./doctor/command.ts")).doctor(file, flags));

  command(
    "completion",
    "Print a script that makes a shell complete commands and flags.",
    [],
    ["completion fish > ~/.config/fish/completions/fleet-status.fish"],
  )
    .addArgument(new Argument("<shell>", "the shell that will read it").choices(["bash", "zsh", "fish"]))
    .action(async (shell) => (await import("./completion/command.ts")).printScript(shell));

  return program;
}
