import type { HealthReader } from "../../../functions/lib/evidence/reader.ts";
import { HEALTH_MODELS, healthReads } from "../../../functions/lib/evidence/reads.ts";
import { CLUSTER, CLUSTER_GROUP } from "../../../functions/lib/fleet/kinds.ts";
import { isSelected } from "../../../functions/lib/judge/selection.ts";
import { resourceName } from "../../../functions/lib/kube/kind.ts";
import { FLEET_ROLLOUT } from "../../../functions/lib/record/fleet-rollout.ts";
import type { Read } from "../../../functions/lib/store/listing.ts";
import type { Store } from "../../../functions/lib/store/store.ts";
import { Tracker } from "../../follow/tracker.ts";
import type { Telemetry } from "../telemetry.ts";
import { HealthMetrics } from "./metrics.ts";
import { logTransitions } from "./transition-log.ts";

/** All are optional, since a right that only health needs must not stop the repairs. */
export function readsForHealth(namespace: string | undefined): Read[] {
  // A BundleNamespaceMapping deploys to the clusters of other workspaces, so we ask for those too.
  const everywhere = [CLUSTER, CLUSTER_GROUP].map((model) => ({ model, query: {} }));
  return [...everywhere, ...healthReads(namespace)].map((read) => ({ ...read, optional: true }));
}

/** The daemon's tracker, with the metrics and the log subscribed to it. */
export function trackHealth(
  store: Store,
  namespace: string | undefined,
  { registry, log }: Telemetry,
  reader?: HealthReader,
): Tracker {
  const selection = { namespaces: namespace === undefined ? [] : [namespace] };
  const tracker = new Tracker({ store, reader, selects: (subject) => isSelected(store, selection, subject) });
  tracker.subscribe(new HealthMetrics(registry, tracker, store, namespace));
  tracker.subscribe(logTransitions(log));
  store.subscribe({
    stateChanged: ({ model, state }) => {
      const isDenied = state.name === "unavailable" && state.denied;
      if (!isDenied || !HEALTH_MODELS.includes(model) || model === FLEET_ROLLOUT) return;
      const message = tracker.needs(model) ? "health is not reported" : "health is judged without a kind";
      log("warn", message, { resource: resourceName(model), reason: state.reason });
    },
  });
  return tracker;
}
