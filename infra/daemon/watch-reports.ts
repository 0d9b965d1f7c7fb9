import { messageOf } from "../../functions/lib/errors.ts";
import { isFailure } from "../../functions/lib/kube/api-error.ts";
import { type Kind, resourceName } from "../../functions/lib/kube/kind.ts";
import type { WatchOptions } from "../../functions/lib/store/watch.ts";
import type { Telemetry } from "./telemetry.ts";

/** Logs and counts what happens to the watch of one kind. `endsProcess` is asked when we may not read it. */
export function watchReports(
  kind: Kind,
  telemetry: Telemetry,
  endsProcess: (denial: Error) => boolean,
): Partial<WatchOptions> {
  const resource = resourceName(kind);
  telemetry.droppedChanges.inc({ resource }, 0);
  for (const how of ["resume", "relist"]) telemetry.watchRestarts.inc({ resource, how }, 0);
  telemetry.polling.set({ resource }, 0);
  return {
    onRestart: (how) => telemetry.watchRestarts.inc({ resource, how }),
    onFallback: ({ message: reason }) =>
      telemetry.log("warn", "a kind is read in one workspace only", { resource, reason }),
    onPolling(polling) {
      telemetry.polling.set({ resource }, Number(polling));
      if (polling) telemetry.log("warn", "watches bring nothing; listing instead", { resource });
      else telemetry.log("info", "watches work again", { resource });
    },
    onFailure(error) {
      if (isFailure(error, "denied") && endsProcess(error)) return;
      const message = isFailure(error, "expired", "gone") ? "watch lost; listing again" : "watch lost; trying again";
      telemetry.log("warn", message, { resource, reason: messageOf(error) });
    },
  };
}
