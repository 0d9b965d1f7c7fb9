import { posix } from "node:path";
import { text } from "node:stream/consumers";
import { type Bytes, decoded, peek } from "./bytes.ts";
import { BrokenInput } from "./limits.ts";
import { isDumpEntry, saysNothing } from "./names.ts";

const LOOK_BYTES = 2 ** 20;
const NAMED_AT_MOST = 3;
const TEMPLATE_PATH = /(?:^|\/)templates\//;
/** Only an API server sets these, so a file with one holds saved objects, wherever it lies and however broken it is. */
const SAVED = /\b(?:resourceVersion"?:\s*["']?\d|uid"?:\s*["']?[0-9a-f]{8}-)/;
const KEY = /^\s*"?[\w.-]+"?:(?:\s|$)/m;
const MAY_BE_OURS =
  /fleet(?:\.cattle\.io|-status\.internal)\/v\d|^kind: (?:GitRepo|HelmOp|Bundle)|^\s{0,4}"?items"?:|^error:/im;
const OBJECT = /\b(?:apiVersion|kind|items)"?:/;

/** Tells saved objects from the files that lie beside them in a folder or archive, and remembers those. */
export class FileFilter {
  readonly #charts = new Set<string>();
  readonly #byReason = new Map<string, Set<string>>();

  /** Reads the file, unless it is passed over. One that is broken stops the run only if it may be Fleet's. */
  async admit(path: string, stream: Bytes, read: (bytes: Bytes) => Promise<void>): Promise<void> {
    const name = posix.basename(path);
    if (name === "Chart.yaml") this.#charts.add(path.slice(0, -name.length));
    const { head, bytes } = await peek(stream, LOOK_BYTES);
    const start = (): Promise<string> => text(decoded(only(head)));
    const reason = (TEMPLATE_PATH.test(path) || saysNothing(name)) && this.#reasonToPass(path, await start());
    if (reason) {
      this.note(reason, path);
      // An archive gives its next entry only after this one.
      for await (const _ of bytes);
      return;
    }
    try {
      await read(bytes);
    } catch (error) {
      if (!(error instanceof BrokenInput) || head.length >= LOOK_BYTES || !isForeign(name, await start())) throw error;
      this.note("files that cannot be read, and are not Fleet's", path);
    }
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

/** It has keys, so it is not what a crash or a failed command left of saved objects, and nothing of theirs. */
function isForeign(name: string, whole: string): boolean {
  return !isDumpEntry(name) && KEY.test(whole) && !SAVED.test(whole) && !MAY_BE_OURS.test(whole);
}

async function* only(chunk: Buffer): Bytes {
  yield chunk;
}
