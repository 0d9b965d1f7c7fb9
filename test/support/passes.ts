import { runPass } from "../../functions/lib/pass/pass.ts";
import { publicReport } from "../../functions/lib/pass/report.ts";
import { SLICES } from "../../functions/slices.ts";
import { SavedObjects } from "../../infra/saved/saved-objects.ts";
import { sharedAbortController } from "../../infra/timing.ts";

export const { signal: never } = sharedAbortController();

export const slicesNamed = (...names) => SLICES.filter(({ name }) => names.includes(name));

export function savedReader(objects) {
  const reader = SavedObjects.forSlices(SLICES);
  for (const object of JSON.parse(JSON.stringify(objects))) reader.add(object.apiVersion, object.kind, object);
  return reader;
}

export const passOptions = (options) => ({ slices: SLICES, scope: {}, settings: {}, signal: never, ...options });

/** What a read-only pass says of these objects. */
export async function checkObjects(objects, options = {}) {
  return publicReport(await runPass(passOptions({ reader: savedReader(objects), ...options })));
}

/** One pass on a live cluster; read-only unless `write`. */
export async function passOn(cluster, { write = false, ...options } = {}) {
  const reader = cluster.reader({ signal: never });
  return publicReport(await runPass(passOptions({ reader, writer: write ? cluster.client : undefined, ...options })));
}
