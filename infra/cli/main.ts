#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { Problem } from "../../functions/lib/errors.ts";
import { EXIT } from "./exit.ts";
import { printable, quitOnClosedPipe } from "./output/terminal.ts";
import { buildProgram } from "./program.ts";

// Nearly all that we parse is garbage at once, and V8 would let the heap grow fourfold before it collects.
// NODE_OPTIONS does not take this flag, and a cap on the heap would be a cap on the size of the site.
setFlagsFromString("--heap-growing-percent=30");
quitOnClosedPipe();
try {
  await buildProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? EXIT.ok : EXIT.trouble);
  // Anything but a Problem is a bug of ours, and its stack belongs in the report.
  const message = error instanceof Problem ? printable(error.message) : (error as Error).stack;
  process.stderr.write(`error: ${message}\n`, () => process.exit(EXIT.trouble));
}
