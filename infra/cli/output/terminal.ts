import { setTimeout as sleep } from "node:timers/promises";
import picocolors from "picocolors";
import wrapAnsi from "wrap-ansi";
import { codeOf } from "../../../functions/lib/errors.ts";

export interface Style {
  readonly colors: ReturnType<typeof picocolors.createColors>;
  /** Both are infinite for a pipe or a file, whose output is never wrapped or cut. */
  readonly width: number;
  readonly height: number;
}

export function styleOf({ isTTY, columns, rows }: NodeJS.WriteStream): Style {
  const colors = picocolors.createColors(isTTY === true && !process.env.NO_COLOR && process.env.TERM !== "dumb");
  return isTTY ? { colors, width: columns || 80, height: rows || 40 } : { colors, width: Infinity, height: Infinity };
}

/** How many of something to show: `onTerminal`, or else all. */
export function limit(onTerminal: number, { height }: Style): number {
  return Number.isFinite(height) ? onTerminal : Infinity;
}

const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Spells out control characters, so that text from objects cannot drive the terminal. Valid JSON stays valid. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

export function jsonText(value: unknown): string {
  return `${printableLines(JSON.stringify(value, null, 2))}\n`;
}

/** Plain text as lines that fit the width, each behind `indent` spaces. No word is broken. */
export function wrapped(text: string, indent: number, { width }: Style): string[] {
  return (Number.isFinite(width) ? wrapAnsi(printable(text), Math.max(width - indent, 1)) : printable(text))
    .split("\n")
    .map((line) => " ".repeat(indent) + line);
}

export function clipped(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars)}...` : text;
}

export function numberText(count: number): string {
  return count.toLocaleString("en-US");
}

export function counted(count: number, noun: string): string {
  return `${numberText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const FLUSH_MS = 2000;

/** Queues the text when the reader has stopped, as a full pipe or a terminal after Ctrl-S has. */
export function writeStderr(text: string): void {
  // Node has no public API for this. It is set on each write, because any process that shares the stream can undo it.
  (process.stderr as { _handle?: { setBlocking(blocking: boolean): void } })._handle?.setBlocking(false);
  process.stderr.write(text);
}

/** Before an exit: waits until stderr has taken what is queued, but not for a reader that has stopped. */
export async function flushStderr(): Promise<void> {
  const deadline = Date.now() + FLUSH_MS;
  while (process.stderr.writableLength > 0 && Date.now() < deadline) await sleep(10);
}

/** For the demo, whose exit code means nothing: `| head` ends it quietly. */
export function quitOnClosedPipe(): void {
  for (const stream of [process.stdout, process.stderr]) {
    stream.on("error", (error) => {
      if (codeOf(error) !== "EPIPE") throw error;
      process.exit();
    });
  }
}
