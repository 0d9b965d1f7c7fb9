import { gunzipSync } from "node:zlib";
import { digest } from "../digest.ts";
import { byBytes, isObject, type Json, type JsonObject, valueAt } from "../json.ts";

// What we keep of the manifests and values in the spec of a Bundle or HelmOp.

/** Guards against a compression bomb. No real manifest is this large. */
const MAX_FILE_BYTES = 16 * 2 ** 20;

/** Tools order keys as they like, and Go leaves out what is empty. Among a chart's values, `false` and `0` count. */
function canonical(value: Json, inValues = false): Json {
  if (Array.isArray(value))
    return value.length > 0 || inValues ? value.map((item) => canonical(item, inValues)) : undefined;
  if (!isObject(value)) return inValues ? value : value || undefined;
  const entries = Object.entries(value)
    .map(([key, member]) => [key, canonical(member, inValues || (key === "values" && isObject(member)))] as const)
    .filter(([, member]) => member !== undefined);
  return entries.length > 0 ? entries.sort(([a], [b]) => byBytes(a, b)) : undefined;
}

function digestOf(value: Json): string {
  return digest(JSON.stringify(canonical(value)) ?? "");
}

const objectAt = (root: Json, key: string): JsonObject => [valueAt(root, [key])].find(isObject) ?? {};
const listAt = (root: Json, key: string): Json[] => [valueAt(root, [key])].find(Array.isArray) ?? [];

/** A digest of all that a Bundle deploys. It ignores a pause and a renewed CA, which deploy nothing new. */
export function contentDigest(spec: Json, resourcesSha256Sum: string): string {
  const { paused: _, helmOpOptions: __, resources, ...options } = isObject(spec) ? spec : {};
  // Fleet's own sum lags the spec, and stays behind when it cannot process the Bundle.
  return digestOf({ ...options, resources: resources ?? (options.contentsId || resourcesSha256Sum) });
}

/**
 * A digest that is the same for a HelmOp and for a Bundle that has taken its settings. It leaves out what Fleet fills
 * in: the resolved version, the default target, the targets' names, and the chart in their Helm options.
 */
export function settingsDigest(spec: Json): string {
  const { namespace, defaultNamespace, serviceAccount, forceSyncGeneration, paused } = isObject(spec) ? spec : {};
  const targets = listAt(spec, "targets")
    .filter(isObject)
    .map((target) => ({
      ...target,
      name: undefined,
      clusterGroup: target.clusterGroup === "default" ? undefined : target.clusterGroup,
      helm: { ...objectAt(target, "helm"), repo: undefined, chart: undefined, version: undefined },
    }))
    .filter((target) => canonical(target) !== undefined);
  const helm = { ...objectAt(spec, "helm"), version: undefined };
  return digestOf({ namespace, defaultNamespace, serviceAccount, forceSyncGeneration, paused, helm, targets });
}

/** Whether Kubernetes may remove a Job of this Bundle once it has finished. A chart that we cannot read may have any. */
export function mayExpireJobs(spec: Json): boolean {
  if (valueAt(spec, ["helmOpOptions"]) || valueAt(spec, ["contentsId"])) return true;
  return listAt(spec, "resources")
    .filter(isObject)
    .some((file) => /\.tgz$/.test(String(file.name)) || textOf(file).includes("ttlSecondsAfterFinished"));
}

function textOf({ content, encoding }: JsonObject): string {
  if (!encoding) return String(content);
  const bytes = Buffer.from(String(content), "base64");
  try {
    return (encoding === "base64+gz" ? gunzipSync(bytes, { maxOutputLength: MAX_FILE_BYTES }) : bytes).toString();
  } catch {
    return "";
  }
}
