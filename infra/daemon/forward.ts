import { NOTIFY } from "../../functions/slices.ts";
import { Announcer } from "./engine/announcer.ts";
import { Outbox } from "./engine/outbox.ts";
import type { Publisher } from "./engine/publisher.ts";
import { Announcing } from "./notify/announcing.ts";
import { announcing } from "./records/actions.ts";
import { recordControllers } from "./records/controller.ts";
import type { Running } from "./run.ts";
import { Service, type ServiceOptions } from "./service.ts";

export interface Forwarding extends Running {
  /** For when the bus was away, and has discarded our events. */
  announceAgain(): void;
}

/** Watches and announces drift. On stopping it spends up to `graceMs` on what waits. */
export function forwarding(
  options: Omit<ServiceOptions, "settings"> & { publisher: Publisher; graceMs: number; notifies?: boolean },
): Forwarding {
  const { store, publisher, telemetry, graceMs } = options;
  const outbox = new Outbox(
    publisher,
    telemetry,
    [...options.slices, ...(options.records?.slices ?? []), ...(options.notifies ? [NOTIFY] : [])].map(
      ({ name }) => name,
    ),
  );
  const announcer = new Announcer(store, outbox, () => scheduler.resume());
  const service: Service = new Service({ ...options, settings: {} }, announcer);
  const { scheduler } = service.controller;
  const recorders = recordControllers(options, (slice) => announcing(slice, outbox));
  const notifications = options.notifies ? new Announcing({ ...options, outbox }) : undefined;
  telemetry.trackBacklog("publishing", () => [...scheduler.waitingSince("queue"), ...outbox.waitingSince()]);
  return {
    service,
    announceAgain() {
      announcer.forgetAll();
      notifications?.forgetAll();
      service.sweep({ reason: "bus-restored" });
      for (const recorder of recorders) recorder.actAgain();
    },
    async stop() {
      service.stopWatching();
      notifications?.stop();
      scheduler.drain();
      await Promise.all(recorders.map((recorder) => recorder.close(0)));
      const scopes = await outbox.close(graceMs);
      await scheduler.close(0);
      if (scopes > 0) telemetry.log("warn", "stopped with scopes pending; the next start finds them", { scopes });
    },
  };
}
