import { EventEmitter } from "node:events";
import { PassThrough } from "node:stream";
import { SECRET } from "../../support/notifications.ts";
import { delay } from "../../support/paused-clock.ts";

const at = (name) => `http://127.0.0.1:1/${name}/hunter2`;
const hook = (name) => ({ name, type: "webhook", url: at(name), secret: SECRET });

export const HOOK = hook("hook");
export const LATE = hook("late");
/** It never answers. */
export const DEAD = hook("dead");
export const CHAT = { name: "chat", type: "slack", url: at("chat") };
export const FORGE = {
  name: "forge",
  type: "github",
  api: at("forge"),
  token: "hunter2",
  repositories: "https://git.example/*",
};

/** What the services document: so many requests in so many milliseconds. */
const LIMITS = { chat: [1, 1000], forge: [80, 60_000] };

/** The destinations' servers, in place of `node:http`, on the paused clock. */
export class Services {
  /** The requests that took effect. */
  arrivals = [];
  requests = [];
  /** Requests that broke a rate limit, or came before a `Retry-After` had passed. */
  tooSoon = [];
  /** Lets a test answer with a status and headers of its own. */
  refuses = () => undefined;
  /** Lets a test send a success's headers, and never the end of its body. */
  stallsBody = () => this.#faults.strikes("slow 200");
  answerMs = 20;
  #faults;
  #throttled = {};
  #downUntil = {};

  constructor(faults) {
    this.#faults = faults;
  }

  at(service) {
    return this.arrivals.filter((arrival) => arrival.service === service);
  }

  /** As much of `http.request` as the product uses. */
  request(url, { headers }) {
    const outgoing = new EventEmitter();
    const respond = (answer) => {
      const response = Object.assign(new PassThrough(), { statusCode: answer.status, headers: answer.headers });
      response.write(answer.body);
      if (answer.status >= 300 || !this.stallsBody()) response.end();
      outgoing.emit("response", response);
    };
    outgoing.end = (body) => this.#answer(url, headers, body).then(respond, (error) => outgoing.emit("error", error));
    return outgoing;
  }

  async #answer(url, headers, body) {
    const faults = this.#faults;
    const [service, now] = [url.split("/")[3], Date.now()];
    const request = { service, url, headers, body: JSON.parse(body), at: now };
    this.requests.push(request);
    const [most, inMs] = LIMITS[service] ?? [Infinity, 0];
    const recent = this.requests.slice(-500).filter((one) => one.service === service && one.at > now - inMs);
    const { from, until } = this.#throttled[service] ?? {};
    if (recent.length > most || (now > from && now < until)) this.tooSoon.push(request);

    const answer = (status, more = {}) => ({ status, headers: more, body: `${url} ${headers?.authorization}` });
    const refusal = this.refuses(request);
    if (refusal) return answer(...refusal);
    if (faults.strikes("outage")) this.#downUntil[service] = now + 10 * faults.someMs();
    if (now < this.#downUntil[service]) return answer(503);
    if (faults.strikes("throttling")) {
      const seconds = Math.ceil(faults.someMs() / 1000);
      this.#throttled[service] = { from: now, until: now + seconds * 1000 };
      return answer(429, { "retry-after": String(seconds) });
    }
    if (service === "dead" || faults.strikes("no answer")) return new Promise(() => {});
    this.arrivals.push(request);
    await delay(faults.strikes("slow 200") ? 12_000 : this.answerMs);
    if (faults.strikes("lost answer")) throw Object.assign(new Error(url), { code: "ECONNRESET" });
    return answer(201);
  }
}
