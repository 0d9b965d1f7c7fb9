import { expect } from "vitest";
import { commit, warning } from "../../support/notifications.ts";
import { delay } from "../../support/paused-clock.ts";

export const MINUTE = 60_000;
export const namesOf = (count) => Array.from({ length: count }, (_, index) => `s${index}`);
export const failure = (cause = "the registry is down") => ({ type: "failed", status: { warnings: [warning(cause)] } });
export const rollout = (revision, ...types) => types.map((type) => ({ type, status: { revision: commit(revision) } }));
export const typesAt = ({ services }, name) => services.at(name).map(({ body }) => body.type.split(".").at(-1));

/** Sources that are live, and processes that have taken them up. */
export async function settled(site, names, destinations, processes = 1, repositoryOf = (name) => name) {
  for (const name of names) {
    await site.createSource(name, repositoryOf(name));
    await site.record(name, { type: "live", initial: true });
  }
  await delay(MINUTE);
  site.configure(...destinations);
  for (let started = 0; started < processes; started++) await site.startProcess();
  await delay(MINUTE);
  expect(site.services.requests).toEqual([]);
}

/** Such as `shop live`, for each event that a webhook has taken. */
export const eventsAt = ({ services }, name) =>
  services.at(name).map(({ body }) => `${body.data.name} ${body.type.split(".").at(-1)}`);
export const textsAt = ({ services }, name) => services.at(name).map(({ body }) => body.text);
export const timeIn = (ms) => new Date(Date.now() + ms).toISOString();

/** A `status.notified` that says that all has been told, and has these entries. */
export function notifiedWith({ transitions }, ...destinations) {
  const { sequence } = transitions.at(-1);
  return { notified: { sequence, routed: sequence, destinations } };
}
