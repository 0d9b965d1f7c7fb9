#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { EXIT } from "./exit.ts";
import { buildProgram } from "./program.ts";
import { exitOnTrouble, exitWith } from "./trouble.ts";

// Nearly all that we parse is garbage at once, and V8 would let the heap grow fourfold before it collects.
// NODE_OPTIONS does not take this flag, and a cap on the heap would be a cap on the size of the site.
setFlagsFromString("--heap-growing-percent=15");
exitOnTrouble();
try {
  await buildProgram().parseAsync();
} catch (error) {
  // Commander has printed its own message, or the help.
  if (!(error instanceof CommanderError)) await exitWith(error);
  else if (error.exitCode !== 0) process.exit(EXIT.trouble);
}
