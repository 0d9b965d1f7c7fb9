import { readFileSync } from "node:fs";
import { load } from "js-yaml";
import type { JsonObject } from "../../functions/lib/json.ts";
import { type Admin, collectionPath, type Manifest } from "./admin.ts";
import type { CapiVersion } from "./manifests.ts";
import { until } from "./until.ts";

export const CRD_TYPE = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" };

const ANY_OBJECT = { type: "object", "x-kubernetes-preserve-unknown-fields": true };

interface Extras {
  /** Declared so that a reader of the schema can tell that this Fleet has them. */
  readonly statusFields?: readonly string[];
  /** For `kubectl get`, by heading. */
  readonly columns?: Readonly<Record<string, string>>;
}

/** A CRD with the real one's names and subresource, which takes any spec and status. */
function crd(group: string, version: string, kind: string, { statusFields = [], columns = {} }: Extras = {}): Manifest {
  const plural = `${kind.toLowerCase()}s`;
  const status = { ...ANY_OBJECT, properties: Object.fromEntries(statusFields.map((name) => [name, ANY_OBJECT])) };
  const served: JsonObject = {
    name: version,
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: "object", properties: { spec: ANY_OBJECT, status } } },
    additionalPrinterColumns: Object.entries(columns).map(([name, jsonPath]) => ({ name, jsonPath, type: "string" })),
  };
  return {
    ...CRD_TYPE,
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions: [served] },
  };
}

const fleetCrd = (kind: string, extras?: Extras): Manifest => crd("fleet.cattle.io", "v1alpha1", kind, extras);
const COMMIT_COLUMN = { Commit: String.raw`.metadata.labels.fleet\.cattle\.io/commit` };
const REPO: Extras = {
  statusFields: ["perClusterResourceCounts"],
  columns: {
    "Deployments-Ready": ".status.display.readyBundleDeployments",
    Resources: ".status.resourceCounts.desiredReady",
  },
};

export const FLEET_CRDS: readonly Manifest[] = [
  fleetCrd("Cluster", { statusFields: ["readyHelmOps"] }),
  fleetCrd("ClusterGroup", { columns: { "Clusters-Ready": ".status.display.readyClusters" } }),
  fleetCrd("GitRepo", REPO),
  fleetCrd("HelmOp", REPO),
  fleetCrd("Bundle", { columns: COMMIT_COLUMN }),
  fleetCrd("BundleDeployment", {
    statusFields: ["resourceCounts"],
    columns: { Ready: ".status.ready", ...COMMIT_COLUMN },
  }),
];

/** Our own, as the chart installs it. */
export const RECORD_CRD = load(
  readFileSync(new URL("../chart/fleetrollout-crd.yaml", import.meta.url), "utf8"),
) as Manifest;

export function capiCrd(version: CapiVersion = "v1beta2"): Manifest {
  return crd("cluster.x-k8s.io", version, "Cluster");
}

interface CrdSpec extends JsonObject {
  readonly group: string;
  readonly names: { readonly kind: string; readonly plural: string };
  readonly versions: readonly { readonly name: string; readonly storage: boolean }[];
}

export async function installCrds(admin: Admin, crds: readonly Manifest[]): Promise<void> {
  for (const definition of crds) await admin.create({ ...definition, status: undefined });
  await untilServed(admin, crds);
}

/** Returns when each kind is in discovery and can be listed. */
export async function untilServed(admin: Admin, crds: readonly Manifest[]): Promise<void> {
  const served = crds.map(async (definition) => {
    const { group, names, versions } = definition.spec as CrdSpec;
    const apiVersion = `${group}/${versions.find(({ storage }) => storage)?.name}`;
    await until(`the CRD ${definition.metadata.name}`, async () => {
      const discovery = await admin.exchange("GET", `/apis/${apiVersion}`);
      if (!JSON.stringify(discovery.body).includes(`"${names.plural}"`)) return false;
      return (
        (await admin.exchange("GET", `${collectionPath({ apiVersion, kind: names.kind })}?limit=1`)).status === 200
      );
    });
  });
  await Promise.all(served);
}
