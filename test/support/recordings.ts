import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { HEALTH_MODELS } from "../../functions/lib/evidence/reads.ts";
import { SavedObjects } from "../../infra/saved/saved-objects.ts";
import { ROOT } from "./cli.ts";

const FOLDER = process.env.RECORDINGS ?? `${ROOT}test/recordings`;

export const RECORDINGS = readdirSync(FOLDER)
  .filter((file) => file.endsWith(".jsonl.gz"))
  .map((file) => file.replace(".jsonl.gz", ""));

export const linesOf = (path) =>
  gunzipSync(readFileSync(path))
    .toString()
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Each event of a recording, with the objects as they are after it. */
export function* replay(name) {
  const objects = new Map();
  for (const event of linesOf(`${FOLDER}/${name}.jsonl.gz`)) {
    const { kind, metadata } = event.object ?? {};
    const key = `${kind}/${metadata?.namespace}/${metadata?.name}`;
    if (event.type === "DELETED") objects.delete(key);
    else if (event.object) objects.set(key, event.object);
    yield { ...event, now: Date.parse(event.at), objects: [...objects.values()] };
  }
}

export function settledPoint(name, point) {
  for (const event of replay(name)) if (event.type === "SETTLED" && event.name === point) return event;
  throw new Error(`${name} has no settled point ${point}`);
}

/** As `-f` would read them. With `jobs`, having none proves that there are none, as on a live cluster. */
export function storeOf(objects, { jobs = true } = {}) {
  const saved = new SavedObjects(HEALTH_MODELS);
  if (jobs) saved.emptyList("batch/v1", "Job");
  for (const object of objects) saved.object(object.apiVersion, object.kind, object);
  return saved.toStore();
}

const KINDS = { gitrepo: "GitRepo", helmop: "HelmOp", bundle: "Bundle", cluster: "Cluster" };

/** From a key such as `gitrepo/NAMESPACE/NAME`. */
export function subjectOf(key) {
  const [kind, namespace, name] = key.split("/");
  return { kind: KINDS[kind], namespace, name };
}
