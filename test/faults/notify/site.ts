import { vi } from "vitest";
import { GIT_REPO } from "../../../functions/lib/fleet/kinds.ts";
import { KubeClient } from "../../../functions/lib/kube/client.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import * as http from "../../../functions/notify/http.ts";
import { reconcile } from "../../../functions/notify/reconcile.ts";
import { forwarding } from "../../../infra/daemon/forward.ts";
import { repairing } from "../../../infra/daemon/run.ts";
import { Telemetry } from "../../../infra/daemon/telemetry.ts";
import { destinationsOf, record } from "../../support/notifications.ts";
import * as make from "../../support/objects.ts";
import { delay } from "../../support/paused-clock.ts";
import { never } from "../../support/reconcile.ts";
import { Faults, FaultyTransport } from "../faults.ts";
import { simulation } from "../simulated.ts";
import { Services } from "./services.ts";

const ODDS = { outage: 0.04, throttling: 0.08, "no answer": 0.05, "lost answer": 0.08, "killed function": 0.15 };

export const OWN_FAULTS = Object.keys(ODDS);

/** The faults of the API server and the bus, and those of destinations and functions. */
class MoreFaults extends Faults {
  constructor(random, armed) {
    super(random, 30_000, armed);
    Object.assign(this, { random, own: new Set(armed.filter((fault) => ODDS[fault])) });
  }

  strikes(fault) {
    if (!ODDS[fault]) return super.strikes(fault);
    const strikes = this.own.has(fault) && this.random.chance(ODDS[fault]);
    if (strikes) this.struck.add(fault);
    return strikes;
  }

  stop() {
    super.stop();
    this.own.clear();
  }
}

/** Sources and their records, the processes that notify, and the destinations. The test plays `rollout-record`. */
class Site {
  processes = [];
  writes = [];
  lines = [];
  events = 0;
  /** Every transition, with its source's name. */
  transitions = [];
  #file;

  constructor(server, faults, mode) {
    Object.assign(this, { server, faults, mode, admin: server.admin, services: new Services(faults) });
  }

  /** Writes the file, or the secret. */
  configure(...destinations) {
    this.#file = { destinations: destinationsOf(...destinations), changedAt: Date.now() };
  }

  async createSource(name) {
    const source = make.fleetObject("GitRepo", "w", name, { spec: { repo: `https://git.example/acme/${name}` } });
    const creationTimestamp = new Date().toISOString().replace(/\.\d+/, "");
    await this.admin.create(make.changed(source, { metadata: { creationTimestamp } }));
  }

  async record(name, ...steps) {
    const last = await record(this.admin, make.gitRepo("w", name), ...steps);
    const first = last.sequence - steps.length + 1;
    this.transitions.push(...steps.map((step, index) => ({ ...step, name, sequence: first + index, at: Date.now() })));
  }

  /** `run` in the mode `embedded`, and else `forward`. Resolves when it is at work. */
  async startProcess() {
    const { transport, client, log, read } = this.#runtime();
    const otherReads = [FLEET_ROLLOUT, GIT_REPO].map((model) => ({ model, query: {} }));
    const options = { client, otherReads, store: new Store(), slices: [], scope: {}, telemetry: new Telemetry(log) };
    const startedAt = Date.now();
    const destinations = {
      read: async () => ({ ...(await read()), changedAt: Math.max(this.#file.changedAt, startedAt) }),
    };
    const publisher = {
      batchSize: 10,
      publish: async (events) => events.map(() => (transport.killed ? undefined : this.#publish())),
    };
    const running =
      this.mode === "bus"
        ? forwarding({ ...options, publisher, graceMs: 0, notifies: true })
        : repairing({ ...options, settings: {}, dryRun: false, sweepEveryMs: 0, destinations });
    this.processes.push({ transport, stop: running.stop });
    void running.service.start().catch(() => {});
    await Promise.race([options.store.listed([FLEET_ROLLOUT]), delay(600_000)]);
  }

  /** An upgrade stops a process in good order. A kill does not. */
  stopProcess({ killed }) {
    const { transport, stop } = this.processes.shift();
    transport.killed = killed;
    return stop();
  }

  async invoke(dryRun = false) {
    const { transport, client, log, read } = this.#runtime();
    if (this.faults.strikes("killed function"))
      void delay(this.faults.someMs() / 10).then(() => (transport.killed = true));
    return reconcile({ client, log, dryRun, scope: {}, signal: never }, read).catch(() => {});
  }

  #publish() {
    const { faults } = this;
    const handOver = () => delay(faults.strikes("late event") ? faults.someMs() : 200).then(() => this.invoke());
    this.events++;
    if (!faults.strikes("lost event")) void handOver();
    if (faults.strikes("duplicate event")) void handOver();
  }

  #runtime() {
    const transport = new FaultyTransport(this.server, this.faults, this.writes);
    // A write takes time, so that processes can overlap.
    transport.beforeWrite = () => delay(5 + 10 * Math.random());
    const unlessKilled = (one) => ({
      ...one,
      send: (...args) => (transport.killed ? Promise.reject() : one.send(...args)),
    });
    return {
      transport,
      client: new KubeClient(transport),
      log: (level, msg, fields) => this.lines.push({ level, msg, ...fields }),
      read: async () => ({ ...this.#file, destinations: this.#file.destinations.map(unlessKilled) }),
    };
  }
}

/** Runs a script on the paused clock. `armed` lists its faults, or chooses them. */
export function onSite(mode, script, { seed = 0, armed = () => [] } = {}) {
  return simulation(seed, async (server, random) => {
    const site = new Site(server, new MoreFaults(random, armed(random)), mode);
    const exchange = vi.spyOn(http, "exchange").mockImplementation((...args) => site.services.exchange(...args));
    try {
      return await script(site, random);
    } finally {
      while (site.processes.length > 0) await site.stopProcess({ killed: true });
      exchange.mockRestore();
    }
  });
}
