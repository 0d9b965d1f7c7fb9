import { vi } from "vitest";
import { GIT_REPO } from "../../functions/lib/fleet/kinds.ts";
import { parseObject } from "../../functions/lib/kube/model.ts";
import { FLEET_ROLLOUT } from "../../functions/lib/record/fleet-rollout.ts";
import { commitStatuses, forgeKeys } from "../../functions/notify/commit-status.ts";
import { noticesFor } from "../../functions/notify/routing.ts";
import { chatDestination } from "../support/notifications.ts";
import * as make from "../support/objects.ts";
import { delay } from "../support/paused-clock.ts";
import { scenario } from "./simulated.ts";

/** The daemon's own wiring for records, with no repairs. */
export const startRecording = (installation) => installation.startProcess({ slices: [installation.pod.rolloutRecord] });

/**
 * What the records have had to tell so far. `told` has lines such as `12:10:20 failed B (shop)` for a webhook, and
 * `12:10:20 status failure B` for a forge. `labels` gives the commits their short names.
 */
export async function toldBy(server, labels = {}) {
  const labelOf = (revision) => Object.keys(labels).find((label) => labels[label] === revision) ?? revision;
  const [told, events, statuses, chat] = [[], [], [], chatDestination()];
  const keys = { context: "fleet-status", repositories: forgeKeys.repositories.parse("https://git.example/*") };
  const forge = commitStatuses(keys, "", { post: async (status) => statuses.push(status) });

  for (const { before, after } of server.history().filter(({ after }) => after?.kind === FLEET_ROLLOUT.kind)) {
    const source = parseObject(
      GIT_REPO,
      make.fleetObject("GitRepo", "w", "r", { spec: { repo: "https://git.example/a/b" } }),
    );
    const first = (before?.status.transitions.at(-1)?.sequence ?? 0) + 1;
    for (const notice of noticesFor({ wants: () => true }, parseObject(FLEET_ROLLOUT, after), source, [
      first,
      Infinity,
    ])) {
      const { type, at, status } = notice.transition;
      const [time, label] = [at.slice(11, 19), labelOf(status.revision ?? "-")];
      told.push(`${time} ${type} ${label} (${status.name})`);
      events.push(`${type} ${label}`);
      if (chat.wants(notice)) await chat.send([notice]);
      if (!forge.events.includes(type) || !forge.wants(notice)) continue;
      await forge.send([notice]);
      statuses.at(-1).label = label;
      told.push(`${time} status ${statuses.at(-1).state} ${label}`);
    }
  }
  return { told, events, statuses, messages: chat.messages };
}

/** Plays recorded watch events at their times. `between` is called with each line that is no such event. */
export function play(lines, mode, labels, between = async () => {}) {
  return scenario(mode, async (_, installation, server) => {
    vi.setSystemTime(Date.parse(lines.find(({ beforeStart }) => !beforeStart).at) - 20_000);
    for (const { type, object } of lines.filter(({ beforeStart }) => beforeStart)) server.record(type, object);
    await startRecording(installation);
    for (const line of lines.filter(({ beforeStart }) => !beforeStart)) {
      await delay(Date.parse(line.at) - Date.now());
      if (line.object) server.record(line.type, line.object);
      else await between(line, installation);
    }
    await delay(2000);
    return toldBy(server, labels);
  });
}
