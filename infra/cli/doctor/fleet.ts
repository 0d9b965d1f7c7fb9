import { DEPLOYMENT } from "../../../functions/lib/fleet/controller-deployment.ts";
import { FLEET_NAMESPACE } from "../../../functions/lib/fleet/fleet-config.ts";
import { BUNDLE, GIT_REPO } from "../../../functions/lib/fleet/kinds.ts";
import { parseFleetVersion } from "../../../functions/lib/fleet/version.ts";
import type { KubeClient } from "../../../functions/lib/kube/client.ts";
import { fill } from "../../../functions/lib/store/listing.ts";
import { Store } from "../../../functions/lib/store/store.ts";
import { type Check, failed, ok, skipped } from "./check.ts";

export const FLEET = "fleet";
/** The minor releases of Fleet 0 whose behaviour we know. */
const KNOWN = { from: 6, to: 16 };

export async function checkFleet(client: KubeClient, signal: AbortSignal): Promise<Check> {
  for (const kind of [GIT_REPO, BUNDLE])
    if (!(await client.serves(kind, signal)))
      return failed(FLEET, kind.whenAbsent, "Choose the cluster where Fleet's controller runs, with --context.");
  const table = new Store().table(DEPLOYMENT);
  for (const namespace of [FLEET_NAMESPACE, undefined])
    if (table.size === 0) await fill(client, table, { query: { namespace, name: "fleet-controller" } }, { signal });
  const [controller] = table.all();
  const version = controller && parseFleetVersion(controller.tag);
  if (!version) return skipped(FLEET, "its CRDs are there, and no fleet-controller Deployment tells its version");

  const [minor, known] = [Number(version.semver.split(".")[1]), `we know 0.${KNOWN.from} to 0.${KNOWN.to}`];
  if (minor < KNOWN.from) return failed(FLEET, `it is ${version.text}, and ${known}`, "Upgrade Fleet.");
  if (minor > KNOWN.to)
    return failed(
      FLEET,
      `it is ${version.text}, and ${known}`,
      "Upgrade fleet-status, and keep to mode monitor until then.",
    );
  return ok(FLEET, version.text);
}
