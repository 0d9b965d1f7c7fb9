import { Forwarder, type ForwarderOptions } from "../forwarder/forwarder.ts";
import { EmbeddedFunctions, type EmbeddedOptions } from "./embedded-functions.ts";

const PASS_GRACE_MS = 5000;

export interface Embedded {
  readonly forwarder: Forwarder;
  stop(): Promise<void>;
}

/** The forwarder and the functions in one process. A `sweepEveryMs` of zero leaves the periodic sweep off. */
export function embed(
  options: EmbeddedOptions & Omit<ForwarderOptions, "publisher"> & { sweepEveryMs: number },
): Embedded {
  const functions = new EmbeddedFunctions(options);
  const forwarder = new Forwarder({ ...options, publisher: functions });
  const sweeps =
    options.sweepEveryMs > 0 ? setInterval(() => forwarder.sweep("schedule"), options.sweepEveryMs) : undefined;
  return {
    forwarder,
    async stop() {
      clearInterval(sweeps);
      await forwarder.stop(PASS_GRACE_MS);
      await functions.close(PASS_GRACE_MS);
    },
  };
}
