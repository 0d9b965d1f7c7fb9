import { readdirSync, readFileSync } from "node:fs";
import { ROOT } from "./cli.ts";

const FOLDER = `${ROOT}test/cases`;
const read = (path) => JSON.parse(readFileSync(path, "utf8"));

export const identity = ({ kind, namespace, name }) => `${kind} ${namespace}/${name}`;

export const CASES = readdirSync(FOLDER)
  .filter((file) => file.endsWith(".objects.json"))
  .map((file) => {
    const id = file.split(".")[0];
    const expected = read(`${FOLDER}/${id}.expected.json`);
    const drifted = expected
      .filter((target) => target.drifted)
      .map(identity)
      .sort();
    return { id, path: `${FOLDER}/${file}`, objects: read(`${FOLDER}/${file}`).items, expected, drifted };
  });

/** A stored status less the fields that are Fleet's alone, as the expected files give it. */
export function ownedStatus(kind, { conditions: _conditions, resources: _resources, ...status }) {
  if (kind === "ClusterGroup") return status;
  const { nonReadyResources: _listed, ...summary } = status.summary;
  return { ...status, summary, display: { readyBundleDeployments: status.display.readyBundleDeployments } };
}
