import { Unreachable } from "../../functions/lib/kube/transport.ts";
import { pause } from "../../functions/lib/timing.ts";
import { trespasses } from "../support/ownership.ts";
import { delay } from "../support/paused-clock.ts";

/** How likely each fault is at each of its chances, in a history that has it. */
const ODDS = {
  "slow request": 0.15,
  "409": 0.15,
  "429": 0.05,
  "5xx": 0.05,
  "lost answer to a write": 0.2,
  "expired page token": 0.15,
  "410 in a watch": 0.03,
  "cut watch": 0.05,
  "502 to a watch": 0.3,
  "silent watch": 0.03,
  "lagging watch": 0.2,
  "failed entry": 0.25,
  "failed publish": 0.15,
  "duplicate event": 0.2,
  "late event": 0.2,
  "lost event": 0.2,
  "killed forwarder": 0.06,
  "second forwarder": 0.05,
};

export const FAULTS = Object.keys(ODDS);

/** Each history has about half of the faults: a fault that causes a sweep would otherwise hide what the others do. */
export class Faults {
  struck = new Set();
  #random;
  #armed;

  /** `longMs` is the longest that a delay lasts. */
  constructor(random, longMs, armed = FAULTS.filter(() => random.chance(0.5))) {
    this.#random = random;
    this.#armed = new Set(armed);
    this.longMs = longMs;
  }

  strikes(fault) {
    const strikes = this.#armed.has(fault) && this.#random.chance(ODDS[fault]);
    if (strikes) this.struck.add(fault);
    return strikes;
  }

  /** Short and long delays alike. */
  someMs() {
    return this.longMs ** this.#random.next();
  }

  stop() {
    this.#armed.clear();
  }
}

const answer = (status, retryAfterSeconds) => ({
  status,
  retryAfterSeconds,
  body: [JSON.stringify({ kind: "Status", code: status })],
});

/** One process's way to the API server, with faults on it. Every write that it sends is noted in `writes`. */
export class FaultyTransport {
  killed = false;
  /** Lets a test hold a write back. */
  beforeWrite = async () => {};
  /** Lets a test answer a request with a status of its own. */
  refuses = () => undefined;

  constructor(inner, faults, writes) {
    Object.assign(this, { inner, faults, writes });
  }

  dropCredential() {}

  async send(request) {
    const { faults } = this;
    const isWrite = request.method !== "GET";
    if (this.killed) throw new Unreachable("killed");
    if (faults.strikes("slow request")) await delay(faults.someMs());
    if (faults.strikes("429")) return answer(429, 1);
    if (faults.strikes("5xx")) return answer(503);
    if (request.path.includes("continue=") && faults.strikes("expired page token")) return answer(410);

    if (request.path.includes("watch=true") && faults.strikes("502 to a watch")) return answer(502);
    const refusal = this.refuses(request);
    if (refusal) return answer(refusal);

    const write = { path: request.path };
    if (isWrite) {
      await this.beforeWrite();
      // A patch that is sent again after a conflict was computed for the version that the first was locked to.
      const { preconditions, metadata = preconditions, ...rest } = JSON.parse(request.body);
      write.values = JSON.stringify({ ...rest, metadata: { ...metadata, resourceVersion: undefined } });
      // Functions that run at once can send the same values, so each conflict accounts for one resend.
      write.lock = Number(metadata.resourceVersion);
      const first = this.writes.findLast(
        ({ resendFrom, path, values }) => resendFrom <= write.lock && path === write.path && values === write.values,
      );
      if (first) first.resendFrom = undefined;
      write.computedFor = first?.computedFor ?? write.lock;
      const plural = request.path
        .replace(/(\/status)?(\?.*)?$/, "")
        .split("/")
        .at(-2);
      this.writes.push(
        Object.assign(write, { at: performance.now(), trespasses: trespasses(plural, JSON.parse(request.body)) }),
      );
    }
    const isFalseConflict = isWrite && faults.strikes("409");
    const response = isFalseConflict ? answer(409) : await this.inner.send(request);
    if (request.path.includes("watch=true")) return { ...response, body: this.#stream(response.body, request) };

    const body = [];
    for await (const chunk of response.body) body.push(chunk);
    // After a true conflict, the resend has a later lock.
    if (response.status === 409) write.resendFrom = write.lock + Number(!isFalseConflict);
    if (isWrite && response.status === 200) write.version = Number(JSON.parse(body.join("")).metadata.resourceVersion);
    if (faults.strikes("slow request")) await delay(faults.someMs());
    if (isWrite && faults.strikes("lost answer to a write")) throw new Unreachable("connection reset");
    return { ...response, body };
  }

  async *#stream(body, { deadlineMs, signal }) {
    const { faults } = this;
    for await (const chunk of body) {
      if (faults.strikes("lagging watch")) await delay(faults.someMs());
      if (faults.strikes("cut watch")) throw new Unreachable("connection reset");
      if (faults.strikes("410 in a watch")) return yield '{"type":"ERROR","object":{"code":410}}\n';
      if (faults.strikes("silent watch")) {
        await pause(Math.min(deadlineMs, faults.longMs ** 1.25), signal);
        throw new Unreachable("no answer");
      }
      yield chunk;
    }
  }
}
