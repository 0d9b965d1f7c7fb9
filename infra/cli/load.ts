import { Problem } from "../../functions/lib/errors.ts";
import type { Model } from "../../functions/lib/kube/model.ts";
import type { SchemaField, Store } from "../../functions/lib/store/store.ts";
import { readSavedObjects } from "../saved/read.ts";
import { SavedObjects } from "../saved/saved-objects.ts";
import { printable } from "./output/terminal.ts";

/** The store of what `-f` names. Files that were passed over are named on stderr. */
export async function loadSaved(
  paths: readonly string[],
  models: readonly Model[],
  fields: readonly SchemaField[] = [],
): Promise<Store> {
  const saved = new SavedObjects(models, fields);
  const { passedOver } = await readSavedObjects(paths, saved);
  for (const line of passedOver) process.stderr.write(`note: ${printable(line)}\n`);
  // Judged as they are, they would seem to be waiting for Fleet.
  if (saved.onlyManifests)
    throw new Problem(
      "the input holds only manifests, which have no status; save the objects with kubectl get -o yaml",
    );
  return saved.toStore();
}
