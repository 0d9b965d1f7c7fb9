import { sealed } from "../../../functions/notify/queue.ts";
import { MINUTE, notifiedWith, timeIn } from "./scenes.ts";

/** A source whose record someone edits. Nothing is promised of its own messages. */
export const TENANT = "tenant";

/** The source and sequence of each transition in a request to a webhook or to chat. */
export function transitionsIn({ service, body }) {
  if (service === "forge") return [];
  if (service !== "chat") return [{ name: body.data.name, sequence: Number(body.sequence) }];
  const details = JSON.stringify(body.blocks).matchAll(/GitRepo \*w\/(\w+)\*.*?live on (\d+)/g);
  return [...details].map(([, name, sequence]) => ({ name, sequence: Number(sequence) }));
}

/** The faults that strike one source, and must harm no other. They outlast the passing faults, until `end`. */
export class Mishaps {
  moved = new Set();
  #refused = new Set();

  constructor(site, random) {
    Object.assign(this, { site, random });
    site.services.refuses = (request) => {
      if (request.service === "forge")
        return this.moved.has(request.url.split("/").at(-3)) && [random.pick([307, 405])];
      return transitionsIn(request).some((one) => this.isRefused(one)) && [400];
    };
  }

  isRefused({ name, sequence }) {
    return this.#refused.has(`${name} ${sequence}`);
  }

  /** The sources that cannot be told everything before `end`. */
  get stuck() {
    return [...this.site.frozen, ...this.moved];
  }

  async strike(name) {
    const { site, random } = this;
    const { faults } = site;
    const last = site.transitions.findLast((one) => one.name === name);
    // A known limit: a new destination looks back for ten minutes, and misses a record that is frozen for all of them.
    if (!faults.struck.has("rolling upgrade") && faults.strikes("unwritable record")) site.frozen = new Set([name]);
    if (faults.strikes("moved repository")) this.moved = new Set([name]);
    if (faults.strikes("refused message")) this.#refused.add(`${name} ${last.sequence + 1}`);
    if (faults.strikes("forged hold")) await this.#forgeHolds(random.pick([1, 9, 60, 1e7]) * MINUTE);
    if (faults.strikes("forged identity"))
      await site.record(TENANT, { type: "live", status: { ...last.status, name } });
    if (faults.strikes("clock ahead")) await this.#leaveFutureHolds(name);
  }

  end() {
    this.site.frozen.clear();
    this.moved.clear();
  }

  #forgeHolds(ms) {
    const until = timeIn(ms);
    const entries = ["hook", "chat", "forge"].map((name) => ({
      name,
      addedAt: until,
      owed: { sequence: 1, notBefore: until, failures: 0 },
      claim: { by: TENANT, until, seal: "guess" },
      pause: { until, forMs: ms, failures: 9, seal: "guess" },
    }));
    return this.site.edit(TENANT, (status) => notifiedWith(status, ...entries));
  }

  /** What a process whose clock is six hours ahead leaves when it is killed. Its seals are true. */
  #leaveFutureHolds(name) {
    const until = Date.now() + 360 * MINUTE;
    const text = new Date(until).toISOString();
    const ahead = (entry) => {
      const destination = this.site.destinations.find((one) => one.name === entry.name);
      if (entry.claim || !destination) return entry;
      const hold = (fields) => ({ ...sealed(destination, { until, ...fields }), until: text });
      const owed = entry.owed && { owed: { ...entry.owed, notBefore: text }, claim: hold({ by: "ahead" }) };
      return { ...entry, ...owed, pause: hold({ forMs: 1000, failures: 1 }) };
    };
    return this.site.edit(name, ({ notified }) =>
      notified ? { notified: { destinations: notified.destinations.map(ahead) } } : {},
    );
  }
}
