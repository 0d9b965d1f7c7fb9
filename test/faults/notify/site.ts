import http from "node:http";
import { vi } from "vitest";
import { KubeClient } from "../../../functions/lib/kube/client.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import { NOTIFY, notifySlice } from "../../../functions/notify/slice.ts";
import { forwarding } from "../../../infra/daemon/forward.ts";
import { repairing } from "../../../infra/daemon/run.ts";
import { Telemetry } from "../../../infra/daemon/telemetry.ts";
import { objectPath } from "../../../infra/sandbox/admin.ts";
import { destinationsOf, record } from "../../support/notifications.ts";
import * as make from "../../support/objects.ts";
import { delay } from "../../support/paused-clock.ts";
import { never } from "../../support/reconcile.ts";
import { recordOf } from "../../support/records.ts";
import { metric } from "../../support/telemetry.ts";
import { Faults, FaultyTransport } from "../faults.ts";
import { simulation } from "../simulated.ts";
import { Services } from "./services.ts";

const ODDS = {
  outage: 0.04,
  throttling: 0.08,
  "no answer": 0.05,
  "lost answer": 0.08,
  "killed function": 0.15,
  "slow 200": 0.05,
  "unwritable record": 0.1,
  "refused message": 0.1,
  "moved repository": 0.1,
  "forged hold": 0.15,
  "forged identity": 0.1,
  "clock ahead": 0.1,
  "rolling upgrade": 0.8,
};

const FREEZE = {
  kind: "Status",
  code: 422,
  message: "ValidatingAdmissionPolicy 'freeze' with binding 'b' denied request",
};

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
  /** The sources whose records an admission rule keeps us from writing. */
  frozen = new Set();
  #file;

  constructor(server, faults, mode) {
    Object.assign(this, { server, faults, mode, admin: server.admin, services: new Services(faults) });
  }

  /** Writes the file, or the secret. */
  configure(...destinations) {
    this.#file = { destinations: destinationsOf(...destinations), changedAt: Date.now() };
  }

  get destinations() {
    return this.#file.destinations;
  }

  /** The processes that run now never see a later file, as in a rolling upgrade. */
  pinFile() {
    for (const { runtime } of this.processes) runtime.file ??= this.#file;
  }

  async createSource(name, repository = name) {
    const spec = { repo: `https://git.example/acme/${repository}` };
    const source = make.fleetObject("GitRepo", "w", name, { spec });
    const creationTimestamp = new Date().toISOString().replace(/\.\d+/, "");
    await this.admin.create(make.changed(source, { metadata: { creationTimestamp } }));
  }

  async record(name, ...steps) {
    const last = await record(this.admin, make.gitRepo("w", name), ...steps);
    const first = last.sequence - steps.length + 1;
    this.transitions.push(...steps.map((step, index) => ({ ...step, name, sequence: first + index, at: Date.now() })));
  }

  async statusOf(name) {
    return (await this.admin.get(recordOf(make.gitRepo("w", name)))).status;
  }

  /** Edits a record as a tenant could. `change` is given its status, and returns a patch of that. */
  async edit(name, change) {
    const record = await this.admin.get(recordOf(make.gitRepo("w", name)));
    const patch = { metadata: { resourceVersion: record.metadata.resourceVersion }, status: change(record.status) };
    if ((await this.admin.exchange("PATCH", objectPath(record), patch)).status === 409) await this.edit(name, change);
  }

  logs(msg) {
    return this.lines.filter((line) => line.msg === msg);
  }

  async metric(name) {
    return metric((await Promise.all(this.processes.map(({ telemetry }) => telemetry.scrape()))).join("\n"), name);
  }

  /** `run` in the mode `embedded`, and else `forward`. Resolves when it is at work. */
  async startProcess() {
    const runtime = this.#runtime();
    const { transport, client, log, read } = runtime;
    const telemetry = new Telemetry(log);
    const options = { client, slices: [NOTIFY], scope: {}, telemetry, pollMs: 600_000 };
    const startedAt = Date.now();
    const destinations = {
      read: () => read().then((file) => ({ ...file, changedAt: Math.max(file.changedAt, startedAt) })),
    };
    const publisher = {
      batchSize: 10,
      publish: async (events) => events.map(() => (transport.killed ? undefined : this.#publish())),
    };
    const running =
      this.mode === "bus"
        ? forwarding({ ...options, publisher, graceMs: 0 })
        : repairing({ ...options, settings: {}, dryRun: false, sweepEveryMs: 0, destinations });
    this.processes.push({ runtime, transport, telemetry, ...running });
    void running.service.start().catch(() => {});
    await Promise.race([running.service.store.listed([FLEET_ROLLOUT]), delay(600_000)]);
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
    return notifySlice(read).reconcile({ client, log, dryRun, scope: {}, settings: {}, signal: never });
  }

  #publish() {
    const { faults } = this;
    const handOver = () => delay(faults.strikes("late event") ? faults.someMs() : 200).then(() => this.invoke());
    this.events++;
    if (!faults.strikes("lost event")) void handOver();
    if (faults.strikes("duplicate event")) void handOver();
  }

  #runtime() {
    const isFrozen = ({ method, path }) => method === "PATCH" && this.frozen.has(/gitrepo-(\w+)/.exec(path)?.[1]);
    const send = async (request) =>
      isFrozen(request) ? { status: FREEZE.code, body: [JSON.stringify(FREEZE)] } : this.server.send(request);
    const transport = new FaultyTransport({ send }, this.faults, this.writes);
    // A write takes time, so that processes can overlap.
    transport.beforeWrite = () => delay(5 + 10 * Math.random());
    const files = new Map();
    const unlessKilled = (one) => ({
      ...one,
      send: (...args) => (transport.killed ? Promise.reject() : one.send(...args)),
    });
    const runtime = {
      transport,
      client: new KubeClient(transport),
      log: (level, msg, fields) => this.lines.push({ level, msg, ...fields }),
      read: async () => {
        const file = runtime.file ?? this.#file;
        // As in the product, a file that has not changed gives the same objects.
        if (!files.has(file)) files.set(file, { ...file, destinations: file.destinations.map(unlessKilled) });
        return files.get(file);
      },
    };
    return runtime;
  }
}

/** Runs a script on the paused clock. `armed` lists its faults, or chooses them. */
export function onSite(mode, script, { seed = 0, armed = () => [] } = {}) {
  return simulation(seed, async (server, random) => {
    const site = new Site(server, new MoreFaults(random, armed(random)), mode);
    const request = vi.spyOn(http, "request").mockImplementation((...args) => site.services.request(...args));
    try {
      return await script(site, random);
    } finally {
      while (site.processes.length > 0) await site.stopProcess({ killed: true });
      request.mockRestore();
    }
  });
}
