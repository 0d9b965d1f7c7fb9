import { checkStore, reconcile } from "../../functions/lib/reconcile/reconcile.ts";
import { publicReport } from "../../functions/lib/reconcile/report.ts";
import { modelsOf, schemaFieldsOf } from "../../functions/lib/slice/slice.ts";
import { SLICES } from "../../functions/slices.ts";
import { SavedObjects } from "../../infra/saved/saved-objects.ts";
import { sharedAbortController } from "../../infra/timing.ts";

export const { signal: never } = sharedAbortController();

export const slicesNamed = (...names) => SLICES.filter(({ name }) => names.includes(name));

export function storeOf(objects) {
  const saved = new SavedObjects(SLICES.flatMap(modelsOf), SLICES.flatMap(schemaFieldsOf));
  for (const object of objects) saved.object(object.apiVersion, object.kind, object);
  return saved.toStore();
}

/** What `check -f` says of these objects. */
export function checkObjects(objects, { slices = SLICES, settings = {} } = {}) {
  const store = storeOf(objects);
  return publicReport(slices.map((slice) => checkStore(slice, store, {}, settings)));
}

export const reconcileOptions = (client, { write = false, ...options } = {}) => ({
  client,
  slices: SLICES,
  scope: {},
  settings: {},
  signal: never,
  dryRun: !write,
  ...options,
});

/** One reconcile of a live cluster; read-only unless `write`. */
export async function reconcileOn(client, options) {
  return publicReport(await reconcile(reconcileOptions(client, options)));
}
