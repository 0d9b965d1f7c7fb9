import type { Running } from "../run.ts";
import { Service, type ServiceOptions } from "../service.ts";
import { Announcer } from "./announcer.ts";
import { Outbox } from "./outbox.ts";
import type { Publisher } from "./publisher.ts";

export interface Forwarding extends Running {
  /** For when the bus was away, and has discarded our events. */
  announceAgain(): void;
}

/** Watches and announces drift. On stopping it spends up to `graceMs` on what waits. */
export function forwarding(
  options: Omit<ServiceOptions, "settings"> & { publisher: Publisher; graceMs: number },
): Forwarding {
  const { store, publisher, telemetry, graceMs } = options;
  const outbox = new Outbox(
    publisher,
    telemetry,
    options.slices.map(({ name }) => name),
  );
  const announcer = new Announcer(store, outbox, () => scheduler.resume());
  const service: Service = new Service({ ...options, settings: {} }, announcer);
  const { scheduler } = service.controller;
  telemetry.trackBacklog("publishing", () => [...scheduler.waitingSince("queue"), ...outbox.waitingSince()]);
  return {
    service,
    announceAgain() {
      announcer.forgetAll();
      service.sweep({ reason: "bus-restored" });
    },
    async stop() {
      service.stopWatching();
      scheduler.drain();
      const scopes = await outbox.close(graceMs);
      await scheduler.close(0);
      if (scopes > 0) telemetry.log("warn", "stopped with scopes pending; the next start finds them", { scopes });
    },
  };
}
