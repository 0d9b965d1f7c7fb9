import { vi } from "vitest";
import { GIT_REPO } from "../../../functions/lib/fleet/kinds.ts";
import { KubeClient } from "../../../functions/lib/kube/client.ts";
import * as http from "../../../functions/lib/notify/http.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { Watch } from "../../../functions/lib/store/watch.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { deliver } from "../../../functions/notify/deliver.ts";
import { Announcing } from "../../../infra/daemon/notify/announcing.ts";
import { Notifying } from "../../../infra/daemon/notify/notifying.ts";
import { Admin } from "../../../infra/sandbox/admin.ts";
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
    const send = server.send.bind(server);
    server.send = async (request) =>
      request.path === "/apis/fleet-status.internal/v1"
        ? { status: 200, body: ['{"resources":[{"name":"fleetrollouts"}]}'] }
        : send({ ...request, path: request.method === "PATCH" ? request.path.replace("?", "/status?") : request.path });
    const admin = new Admin(async (method, path, body) => {
      if (!path.includes("fleetrollouts")) return server.admin.exchange(method, path, body);
      if (method !== "POST") return server.admin.exchange(method, method === "PATCH" ? `${path}/status` : path, body);
      await server.admin.exchange(method, path, body);
      return server.admin.exchange("PATCH", `${path}/${body.metadata.name}/status`, body);
    });
    Object.assign(this, { server, faults, mode, admin, services: new Services(faults) });
  }

  /** Writes the file, or the secret. */
  configure(...destinations) {
    this.#file = { destinations: destinationsOf(...destinations), changedAt: Date.now() };
  }

  async createSource(name) {
    const source = make.fleetObject("GitRepo", "w", name, { spec: { repo: `https://git.example/acme/${name}` } });
    const creationTimestamp = new Date().toISOString().replace(/\.\d+/, "");
    await this.admin.create(make.changed(source, { metadata: { uid: `${name}-${Date.now()}`, creationTimestamp } }));
  }

  async record(name, ...steps) {
    const last = await record(this.admin, make.gitRepo("w", name), ...steps);
    const first = last.sequence - steps.length + 1;
    this.transitions.push(...steps.map((step, index) => ({ ...step, name, sequence: first + index, at: Date.now() })));
  }

  /** `run` in the mode `embedded`, and else `forward`. Resolves when it is at work. */
  async startProcess() {
    const { transport, ...runtime } = this.#runtime();
    const [store, stopping] = [new Store(), sharedAbortController()];
    const { signal } = stopping;
    const notifying = this.mode === "embedded" ? new Notifying({ ...runtime, store }) : undefined;
    const stop = async () => {
      await notifying?.stop();
      stopping.abort();
    };
    this.processes.push({ transport, stop });
    const tables = [store.table(FLEET_ROLLOUT), store.table(GIT_REPO)];
    for (const table of tables) void new Watch({ client: runtime.client, table, query: {}, signal }).run();
    while (!signal.aborted && !tables.every(({ listed }) => listed)) await delay(100);
    if (notifying) await notifying.start();
    else void new Announcing(store, async () => transport.killed || this.#publish()).run(signal);
  }

  /** An upgrade stops a process in good order. A kill does not. */
  stopProcess({ killed }) {
    const { transport, stop } = this.processes.shift();
    transport.killed = killed;
    return stop();
  }

  async invoke() {
    const { transport, ...runtime } = this.#runtime();
    if (this.faults.strikes("killed function"))
      void delay(this.faults.someMs() / 10).then(() => (transport.killed = true));
    await deliver({ ...runtime, signal: never, namespace: undefined }).catch(() => {});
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
      count() {},
      configuration: async () => ({ ...this.#file, destinations: this.#file.destinations.map(unlessKilled) }),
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
