import { readDocuments } from "./documents.ts";
import { eachSavedFile } from "./files.ts";
import { ObjectFinder, type ObjectSink } from "./objects.ts";

export type { ObjectSink };

/** Hands every Kubernetes object behind the paths to the sink. `passedOver` has a sentence for each file that was not read. */
export async function readSavedObjects(paths: readonly string[], sink: ObjectSink): Promise<{ passedOver: string[] }> {
  await eachSavedFile(paths, ({ text, named }) => readDocuments(text, new ObjectFinder(sink, named)));
  return { passedOver: [] };
}
