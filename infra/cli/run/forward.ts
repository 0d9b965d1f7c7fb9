import { NOTIFY } from "../../../functions/notify/slice.ts";
import { EventBridgePublisher } from "../../daemon/bus.ts";
import { forwarding } from "../../daemon/forward.ts";
import { chosenSlices } from "../flags.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

/** Inside a pod's default grace period of 30 s. */
const FLUSH_GRACE_MS = 20_000;

export function forward(flags: DaemonFlags & { readonly bus: string }): Promise<never> {
  const notifies = chosenSlices(flags, true).includes(NOTIFY);
  return runUntilStopped(flags, notifies, async (options, signal) => {
    const publisher = new EventBridgePublisher(flags.bus);
    await publisher.checkBus(signal);
    const running = forwarding({ ...options, publisher, graceMs: FLUSH_GRACE_MS });
    void publisher.keepChecking(options.telemetry.log, running.announceAgain, signal);
    return running;
  });
}
