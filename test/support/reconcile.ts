import { checkStore, reconcile } from "../../functions/lib/reconcile/reconcile.ts";
import { modelsOf, schemaFieldsOf } from "../../functions/lib/reconcile/repair-slice.ts";
import { publicReport } from "../../functions/lib/reconcile/report.ts";
import { sharedAbortController } from "../../functions/lib/timing.ts";
import { REPAIR_SLICES } from "../../functions/slices.ts";
import { SavedObjects } from "../../infra/saved/saved-objects.ts";

export const { signal: never } = sharedAbortController();

export const slicesNamed = (...names) => REPAIR_SLICES.filter(({ name }) => names.includes(name));

export function storeOf(objects) {
  const saved = new SavedObjects(REPAIR_SLICES.flatMap(modelsOf), REPAIR_SLICES.flatMap(schemaFieldsOf));
  for (const object of objects) saved.object(object.apiVersion, object.kind, JSON.parse(JSON.stringify(object)));
  return saved.toStore();
}

/** What `check -f` says of these objects. If they are `complete`, a kind that they lack is empty, as on a new Fleet. */
export function checkObjects(objects, { slices = REPAIR_SLICES, settings = {}, complete = false } = {}) {
  const store = storeOf(objects);
  for (const slice of complete ? slices : []) {
    for (const model of modelsOf(slice)) store.table(model).markSynced(true);
    for (const field of slice.needs?.anyField ?? []) store.fields.add(field);
  }
  return publicReport(slices.map((slice) => checkStore(slice, store, {}, settings)));
}

export const reconcileOptions = (client, { write = false, ...options } = {}) => ({
  client,
  slices: REPAIR_SLICES,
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
