import { readDocuments } from "./documents.ts";
import { eachSavedFile } from "./files.ts";
import { ObjectFinder, type ObjectSink } from "./objects.ts";
import { Pages } from "./pages.ts";

export type { ObjectSink };

/** Hands every Kubernetes object behind the paths to the sink. `passedOver` says, in sentences, what was not read. */
export async function readSavedObjects(paths: readonly string[], sink: ObjectSink): Promise<{ passedOver: string[] }> {
  const pages = new Pages();
  const passedOver = await eachSavedFile(paths, (file) =>
    readDocuments(file.text, new ObjectFinder(sink, pages, file)),
  );
  pages.refuseIfPartial();
  return { passedOver };
}
