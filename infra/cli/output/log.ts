import pino from "pino";
import type { Log } from "../../../functions/lib/reconcile/result-log.ts";
import { printableLines } from "./terminal.ts";

/** JSON lines on stderr, written at once so that none is lost at exit. */
export function jsonLog(): Log {
  const logger = pino(
    {
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: printableLines },
    },
    pino.destination({ fd: 2, sync: true }),
  );
  return (level, message, fields) => logger[level](fields, message);
}
