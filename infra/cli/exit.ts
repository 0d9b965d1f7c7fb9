import { fstatSync, writeFileSync } from "node:fs";
import { codeOf, messageOf, Problem } from "../../functions/lib/errors.ts";
import { clipped, flushStderr, printable, writeStderr } from "./output/terminal.ts";

/** As `kubectl diff` exits. */
export const EXIT = { ok: 0, drift: 1, trouble: 2 } as const;

const MAX_BUG_CHARS = 200;

let ending = false;

/** Ends the process with one line and exit 2. Node would print the bundle's source and exit 1, which means drift. */
export async function exitWith(error: unknown): Promise<void> {
  if (ending) return;
  ending = true;
  // The command runs on while the line is written, and may end by itself.
  process.on("exit", () => {
    process.exitCode = EXIT.trouble;
  });
  // A report can come before the error, and a pipe takes it only as fast as it is read.
  if (process.stdout.writableLength > 0) await new Promise((done) => process.stdout.write("", done));
  writeStderr(`error: ${printable(error instanceof Problem ? error.message : bugText(error))}\n`);
  await flushStderr();
  process.exit(EXIT.trouble);
}

function bugText(error: unknown): string {
  const place = error instanceof Error ? /^\s+at (?:async )?(\S+) \(/m.exec(error.stack ?? "")?.[1] : undefined;
  const cause = clipped(messageOf(error).split("\n")[0] ?? "", MAX_BUG_CHARS);
  return `unexpected failure${place ? ` in ${place}` : ""} (${cause}); this is a bug in fleet-status, so please report it`;
}

export function exitOnTrouble(): void {
  process.on("uncaughtException", exitWith);
  process.stderr.on("error", exitWith);
  process.stdout.on("error", (error) => {
    // `check | head` has all that it wants. The command ends as it would have, with its own exit code.
    if (codeOf(error) === "EPIPE") return;
    void exitWith(new Problem(`cannot write the output (${codeOf(error)}); check the file or device that it goes to`));
  });
  if (fstatSync(process.stdout.fd).isFile()) process.stdout._write = writeWhole;
}

/** Node takes a short write to a file for a whole one, so a disk that filled up would cut the output in silence. */
function writeWhole(chunk: Buffer, _: BufferEncoding, done: (error?: Error) => void): void {
  try {
    writeFileSync(process.stdout.fd, chunk);
    done();
  } catch (error) {
    done(error as Error);
  }
}
