#!/usr/bin/env node
import { basename } from "node:path";
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { commandFirst } from "./arguments.ts";
import { EXIT, exitOnTrouble, exitWith } from "./exit.ts";
import { buildProgram } from "./program.ts";

/** The package installs this one file under three names. kubectl finds its plugin, and the plugin's completion, by name. */
async function main(file: string, args: readonly string[]): Promise<void> {
  const program = buildProgram(file === "kubectl-fleet_status" ? "kubectl fleet-status" : "fleet-status");
  const byKubectl = file === "kubectl_complete-fleet_status";
  const byShell = args[0] === "complete" && args[1] === "--";
  if (byKubectl || byShell) (await import("./completion/command.ts")).complete(program, args.slice(byKubectl ? 0 : 2));
  else await program.parseAsync(commandFirst(program, args), { from: "user" });
}

// Nearly all that we parse is garbage at once, and V8 would let the heap grow fourfold before it collects.
// NODE_OPTIONS does not take this flag, and a cap on the heap would be a cap on the size of the site.
setFlagsFromString("--heap-growing-percent=15");
exitOnTrouble();
try {
  await main(basename(process.argv[1] ?? ""), process.argv.slice(2));
} catch (error) {
  // Commander has printed its own message, or the help.
  if (!(error instanceof CommanderError)) await exitWith(error);
  else if (error.exitCode !== 0) process.exit(EXIT.trouble);
}
