import { EventBridgePublisher } from "../../forwarder/eventbridge.ts";
import { Forwarder } from "../../forwarder/forwarder.ts";
import { connect } from "../connect.ts";
import { chosenSlices } from "../flags.ts";
import { type DaemonFlags, runUntilStopped } from "./daemon.ts";

/** Inside a pod's default grace period of 30 s. */
const FLUSH_GRACE_MS = 20_000;

export function forward(flags: DaemonFlags & { readonly bus: string }): Promise<never> {
  return runUntilStopped(flags, async (telemetry, signal) => {
    const cluster = await connect(flags, signal);
    const publisher = new EventBridgePublisher(flags.bus);
    await publisher.checkBus(signal);
    const scope = { namespace: flags.namespace };
    const forwarder = new Forwarder({ cluster, slices: chosenSlices(flags), scope, publisher, telemetry });
    void publisher.keepChecking(telemetry.log, () => forwarder.sweep("bus-restored"), signal);
    return { forwarder, stop: () => forwarder.stop(FLUSH_GRACE_MS) };
  });
}
