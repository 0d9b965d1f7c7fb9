import { parseInvocation } from "../../functions/lib/lambda/invocation.ts";
import { serve } from "../../functions/lib/lambda/serve.ts";
import { Cluster } from "../../functions/lib/pass/cluster.ts";
import { reasonToRetry } from "../../functions/lib/reconcile/report.ts";
import { SLICES } from "../../functions/slices.ts";
import { embed } from "../../infra/embedded/embedded.ts";
import { Forwarder } from "../../infra/forwarder/forwarder.ts";
import { never } from "../support/reconcile.ts";
import { delay } from "../support/paused-clock.ts";
import { metric, recordingTelemetry } from "../support/telemetry.ts";
import { FaultyTransport } from "./faults.ts";

const STAGE = { slices: SLICES.map(({ name }) => name), scope: {}, dryRun: false, settings: {} };

/**
 * The real forwarder and functions, with the periodic sweep off. In mode `bus`, events cross a faulty bus to functions
 * that may overlap on one scope; in mode `embedded`, each process is a `run`.
 */
export class Installation {
  writes = [];
  processes = [];
  #invocations = 0;
  #all = [];

  constructor(transport, faults, mode) {
    Object.assign(this, { transport, faults, mode });
    this.functionsTransport = new FaultyTransport(transport, faults, this.writes);
    this.functionsCluster = new Cluster(this.functionsTransport);
  }

  /** Resolves when the new process watches. */
  startProcess() {
    const transport = new FaultyTransport(this.transport, this.faults, this.writes);
    const telemetry = recordingTelemetry();
    const options = { cluster: new Cluster(transport), slices: SLICES, scope: {}, telemetry, pollMs: 1000 };
    const publisher = { batchSize: 10, publish: (events) => this.#publish(events, transport) };
    const forwarder = this.mode === "bus" && new Forwarder({ ...options, publisher });
    const service = forwarder
      ? { forwarder, stop: () => forwarder.stop(0) }
      : embed({ ...options, settings: {}, dryRun: false, sweepEveryMs: 0 });
    const process = { transport, telemetry, service };
    this.processes.push(process);
    this.#all.push(process);
    return service.forwarder.start();
  }

  /** Whatever the process had not yet handed over is lost. */
  killProcess() {
    const { transport, service } = this.processes.shift();
    transport.killed = true;
    return service.stop();
  }

  async stop() {
    while (this.processes.length > 0) await this.killProcess();
  }

  logs(msg) {
    return this.#all.flatMap(({ telemetry }) => telemetry.lines.filter((line) => line.msg === msg));
  }

  async metric(name) {
    const scrapes = await Promise.all(this.processes.map(({ telemetry }) => telemetry.scrape()));
    return metric(scrapes.join("\n"), name);
  }

  async isIdle() {
    const watching = this.processes.every(({ service }) => !service.forwarder.trouble);
    return watching && this.#invocations === 0 && (await this.metric("pending_scopes")) === 0;
  }

  async #publish(events, transport) {
    if (transport.killed) return events.map(() => undefined);
    if (this.faults.strikes("failed publish")) throw new Error("throttled");
    return events.map((event) => {
      if (this.faults.strikes("failed entry")) return "InternalFailure";
      void this.#deliver(event);
      if (this.faults.strikes("duplicate event")) void this.#deliver(event);
      return undefined;
    });
  }

  /** Until it succeeds: Lambda's retries, and after them an operator's redrive of the failure queue. */
  async #deliver(event) {
    this.#invocations++;
    await delay(this.faults.strikes("late event") ? this.faults.someMs() : 1);
    const slice = SLICES.find(({ name }) => name === event["detail-type"]);
    const invocation = parseInvocation(slice.name, JSON.parse(JSON.stringify(event)));
    const runtime = { cluster: this.functionsCluster, log() {}, signal: never };
    while (reasonToRetry((await serve(slice, STAGE, invocation, runtime))[0])) await delay(this.faults.someMs());
    this.#invocations--;
  }
}
