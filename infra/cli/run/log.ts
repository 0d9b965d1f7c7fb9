import pino from "pino";
import type { Log } from "../../../functions/lib/reconcile/result-log.ts";
import { printableLines, writeStderr } from "../output/terminal.ts";

const MAX_QUEUED_CHARS = 2 ** 20;

/** JSON lines on stderr. It never waits for the reader: past a bounded queue it drops lines, and later says how many. */
export function jsonLog(): Log {
  let dropped = 0;
  const write = (line: string): void => {
    if (dropped > 0 || process.stderr.writableLength > MAX_QUEUED_CHARS) dropped++;
    else writeStderr(line);
  };
  const logger = pino(
    {
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: printableLines },
    },
    { write },
  );
  process.stderr.on("drain", () => {
    const lines = dropped;
    dropped = 0;
    if (lines > 0) logger.warn({ lines }, "log lines dropped");
  });
  return (level, message, fields) => logger[level](fields, message);
}
