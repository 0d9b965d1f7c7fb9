import { REPAIR_SLICES, SLICES } from "../../functions/slices.ts";
import { delay } from "../support/paused-clock.ts";
import { never } from "../support/reconcile.ts";
import { THIS_RELEASE } from "../support/releases.ts";
import { metric, recordingTelemetry } from "../support/telemetry.ts";
import { FaultyTransport } from "./faults.ts";

const STAGE = { slices: SLICES.map(({ name }) => name), scope: {}, dryRun: false, settings: {} };
const LAMBDA_TRIES = 3;
/** No history installs a CRD, and looking for one would be most of its work. */
const POLL_MS = 600_000;

export const MODES = ["bus", "embedded"];

/**
 * The real forwarder and functions, with the periodic sweep off. In mode `bus`, events cross a faulty bus to functions
 * that may overlap on one scope; in mode `embedded`, each process is a `run`.
 */
export class Installation {
  writes = [];
  /** Those that the bus accepted. */
  events = [];
  processes = [];
  invocations = 0;
  mostInvocations = 0;
  /** How long a function takes before its first request. */
  functionMs = 1;
  /** Let a test fail or delay a call to the bus, before it takes the events or after. */
  beforePublish = async () => {};
  afterPublish = async () => {};
  /** The code of new processes, and that of the functions. */
  pod = THIS_RELEASE;
  stack = THIS_RELEASE;
  /** With these, a process that is started notifies. */
  destinations;
  #all = [];

  constructor(transport, faults, mode) {
    Object.assign(this, { transport, faults, mode });
    this.functionsTransport = new FaultyTransport(transport, faults, this.writes);
    this.functionsClient = new THIS_RELEASE.KubeClient(this.functionsTransport);
  }

  /** Resolves when the new process watches. */
  startProcess({ slices = REPAIR_SLICES, sweepEveryMs = 0, dryRun = false } = {}) {
    const { KubeClient, NOTIFY, forwarding, repairing } = this.pod;
    const transport = new FaultyTransport(this.transport, this.faults, this.writes);
    const telemetry = recordingTelemetry();
    const options = {
      client: new KubeClient(transport),
      slices: this.destinations ? [...slices, NOTIFY] : slices,
      scope: {},
      telemetry,
      pollMs: POLL_MS,
    };
    const publisher = { batchSize: 10, publish: (events) => this.#publish(events, transport) };
    const destinations = this.destinations && { read: () => this.#configuration() };
    const running =
      this.mode === "bus"
        ? forwarding({ ...options, publisher, graceMs: 0 })
        : repairing({ ...options, settings: {}, dryRun, sweepEveryMs, destinations });
    const process = { transport, telemetry, running };
    this.processes.push(process);
    this.#all.push(process);
    return running.service.start();
  }

  /** Whatever the process had not yet handed over is lost. */
  killProcess() {
    const { transport, running } = this.processes.shift();
    transport.killed = true;
    return running.stop();
  }

  async stop() {
    while (this.processes.length > 0) await this.killProcess();
  }

  /** Every way to the API server that is in use. */
  get transports() {
    return [this.functionsTransport, ...this.processes.map(({ transport }) => transport)];
  }

  logs(msg) {
    return this.#all.flatMap(({ telemetry }) => telemetry.lines.filter((line) => line.msg === msg));
  }

  async metric(name) {
    const scrapes = await Promise.all(this.processes.map(({ telemetry }) => telemetry.scrape()));
    return metric(scrapes.join("\n"), name);
  }

  async isIdle() {
    if (this.invocations > 0 || this.processes.some(({ running }) => running.service.trouble)) return false;
    return (await this.metric("pending_scopes")) + (await this.metric("drifted_targets")) === 0;
  }

  useStack(release) {
    this.stack = release;
    this.functionsClient = new release.KubeClient(this.functionsTransport);
  }

  async #configuration() {
    return { destinations: this.destinations, changedAt: 0 };
  }

  async #publish(events, transport) {
    if (transport.killed) return events.map(() => undefined);
    if (this.faults.strikes("failed publish")) throw new Error("throttled");
    await this.beforePublish();
    const refusals = events.map((event) => {
      if (this.faults.strikes("failed entry")) return "InternalFailure";
      this.events.push(event);
      if (!this.faults.strikes("lost event")) void this.#deliver(event);
      if (this.faults.strikes("duplicate event")) void this.#deliver(event);
      return undefined;
    });
    await this.afterPublish();
    return refusals;
  }

  /** After Lambda's two retries the event is lost. */
  async #deliver(event) {
    this.mostInvocations = Math.max(this.mostInvocations, ++this.invocations);
    await delay(this.faults.strikes("late event") ? this.faults.someMs() : this.functionMs);
    const { SLICES, NOTIFY, notifySlice, parseInvocation, serve, reasonToRetry } = this.stack;
    const declared = SLICES.find(({ name }) => name === event["detail-type"]);
    const slice = declared === NOTIFY ? notifySlice(() => this.#configuration()) : declared;
    const invocation = parseInvocation(slice.name, JSON.parse(JSON.stringify(event)));
    const runtime = { client: this.functionsClient, log() {}, signal: never };
    for (let tries = 0; tries < LAMBDA_TRIES; tries++) {
      if (!reasonToRetry((await serve(slice, STAGE, invocation, runtime))[0])) break;
      await delay(this.faults.someMs());
    }
    this.invocations--;
  }
}
