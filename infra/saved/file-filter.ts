import { posix } from "node:path";
import { text } from "node:stream/consumers";
import { type Bytes, decoded, peek } from "./bytes.ts";
import { saysNothing } from "./names.ts";

const LOOK_BYTES = 2 ** 20;
const NAMED_AT_MOST = 3;
const TEMPLATE_PATH = /(?:^|\/)templates\//;
/** Only an API server sets these, so a file with one holds saved objects, wherever it lies and however broken it is. */
const SAVED = /\b(?:resourceVersion"?:\s*["']?\d|uid"?:\s*["']?[0-9a-f]{8}-)/;
const OBJECT = /\b(?:apiVersion|kind|items)"?:/;

/** Tells saved objects from the files that lie beside them in a folder or archive, and remembers those. */
export class FileFilter {
  readonly #charts = new Set<string>();
  readonly #byReason = new Map<string, Set<string>>();

  /** Gives the file's bytes back, unless it is passed over. */
  async admit(path: string, stream: Bytes): Promise<Bytes | undefined> {
    const name = posix.basename(path);
    if (name === "Chart.yaml") this.#charts.add(path.slice(0, -name.length));
    if (!TEMPLATE_PATH.test(path) && !saysNothing(name)) return stream;

    const { head, bytes } = await peek(stream, LOOK_BYTES);
    const reason = this.#reasonToPass(path, await text(decoded(only(head))));
    if (!reason) return bytes;
    this.note(reason, path);
    // An archive gives its next entry only after this one.
    for await (const _ of bytes);
    return undefined;
  }

  note(reason: string, path: string): void {
    this.#byReason.set(reason, (this.#byReason.get(reason) ?? new Set<string>()).add(path));
  }

  /** One sentence for each reason. */
  passedOver(): string[] {
    return [...this.#byReason].map(([reason, [...paths]]) => {
      const more = paths.length > NAMED_AT_MOST ? ` and ${paths.length - NAMED_AT_MOST} more` : "";
      return `passed over ${reason}: ${paths.slice(0, NAMED_AT_MOST).join(", ")}${more}`;
    });
  }

  #reasonToPass(path: string, start: string): string | undefined {
    if (SAVED.test(start)) return undefined;
    const inChart = [...this.#charts].some((chart) => path.startsWith(`${chart}templates/`));
    if (inChart || (TEMPLATE_PATH.test(path) && start.includes("{{"))) return "a Helm chart's templates";
    if (saysNothing(posix.basename(path)) && !OBJECT.test(start)) return "files that hold no Kubernetes objects";
    return undefined;
  }
}

async function* only(chunk: Buffer): Bytes {
  yield chunk;
}
