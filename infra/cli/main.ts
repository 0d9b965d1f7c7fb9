#!/usr/bin/env node
import { CommanderError } from "commander";
import { Problem } from "../../functions/lib/errors.ts";
import { EXIT } from "./exit.ts";
import { printable, quitOnClosedPipe } from "./output/terminal.ts";
import { buildProgram } from "./program.ts";

quitOnClosedPipe();
try {
  await buildProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? EXIT.ok : EXIT.trouble);
  // Anything but a Problem is a bug of ours, and its stack belongs in the report.
  const message = error instanceof Problem ? printable(error.message) : (error as Error).stack;
  process.stderr.write(`error: ${message}\n`, () => process.exit(EXIT.trouble));
}
