import { isOpen } from "../../../events/incident.ts";
import type { WorkspaceObservation } from "../../../events/record.ts";
import type { HealthReader } from "../../lib/evidence/reader.ts";
import { BUNDLE, CLUSTER, CLUSTER_GROUP } from "../../lib/fleet/kinds.ts";
import type { Subject, Tables } from "../../lib/judge/subject.ts";
import type { Model } from "../../lib/kube/model.ts";
import { FLEET_ROLLOUT, type FleetRollout } from "../../lib/record/fleet-rollout.ts";
import { Store } from "../../lib/store/store.ts";
import { bundleMembers, type Survey, surveyOf, workspaceNamed } from "./survey.ts";

/** Those that have something to survey. */
export function workspacesIn(store: Tables): Subject[] {
  const objects = [CLUSTER, BUNDLE].flatMap((model: Model) => store.table(model).all());
  return [...new Set(objects.flatMap(({ namespace }) => namespace ?? []))].map(workspaceNamed);
}

/** From a store that has the whole workspace. */
export function surveyIn(store: Tables, namespace: string, observed?: WorkspaceObservation): Survey {
  return surveyOf(store, namespace, bundleMembers(store, namespace, observed), observed?.sawBegin ?? false);
}

/** Reads Bundles and their deployments only where one of them is, or may come to be, in an incident. */
export async function readSurvey(
  reader: HealthReader,
  namespace: string,
  record: FleetRollout | undefined,
  observed: WorkspaceObservation | undefined,
): Promise<Survey> {
  if (observed?.lasted !== "" || record?.past.incidents.some((one) => isOpen(one) && one.kind === BUNDLE.kind))
    return surveyIn(await reader.fleet([namespace]), namespace, observed);
  const store = new Store();
  const models: Model[] = [CLUSTER, CLUSTER_GROUP, ...(record ? [] : [FLEET_ROLLOUT])];
  await Promise.all([
    reader.settings(store),
    ...models.map((model) => reader.add(store, { model, query: { namespace } })),
  ]);
  return surveyIn(store, namespace, observed);
}
