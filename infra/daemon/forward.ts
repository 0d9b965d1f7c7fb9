import { NOTIFY } from "../../functions/notify/slice.ts";
import { rolloutRecord } from "../../functions/rollout-record/slice.ts";
import { Announcer } from "./engine/announcer.ts";
import { Engine } from "./engine/engine.ts";
import { Outbox } from "./engine/outbox.ts";
import type { Publisher } from "./engine/publisher.ts";
import { OwedController } from "./notify/owed-controller.ts";
import { RecordsController } from "./records/controller.ts";
import { type Running, Service, type ServiceOptions } from "./service.ts";

export interface ForwardOptions extends Omit<ServiceOptions, "settings"> {
  readonly publisher: Publisher;
  /** How long a stop may spend on the events that wait. */
  readonly graceMs: number;
}

export interface Forwarding extends Running {
  /** For when the bus was away, and has discarded our events. */
  announceAgain(): void;
}

/** Watches, and announces drift to the functions. */
export function forwarding(options: ForwardOptions): Forwarding {
  const { slices, scope, publisher, telemetry, graceMs } = options;
  const names = slices.map(({ name }) => name);
  const outbox = new Outbox(publisher, telemetry, names);
  const engine: Engine = new Engine(new Announcer(outbox, () => engine.scheduler.resume()), telemetry);
  const service = new Service({ ...options, settings: {} }, engine);
  const [{ store, tracker }, { scheduler }] = [service, engine];
  if (tracker && slices.includes(rolloutRecord))
    engine.add(new RecordsController({ engine, store, tracker, telemetry }));
  if (slices.includes(NOTIFY)) engine.add(new OwedController({ engine, store, scope, telemetry }));
  telemetry.trackBacklog("publishing", () => [...scheduler.waitingSince("queue"), ...outbox.waitingSince()]);

  return {
    service,
    announceAgain() {
      engine.forgetAttempts();
      engine.sweep({ reason: "bus-restored" });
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
