import type { Kind } from "../../../functions/lib/kube/kind.ts";
import { counted } from "./terminal.ts";

const REDRAW_MS = 100;

/** One line on stderr that rewrites itself; nothing at all unless that is a terminal. */
export class Progress {
  readonly #stream: NodeJS.WriteStream = process.stderr;
  #drawnAt = Number.NEGATIVE_INFINITY;
  #writes = 0;

  read(kind: Kind, objects: number): void {
    if (this.#due()) this.#draw(`Reading: ${counted(objects, kind.kind)}`);
  }

  wrote(): void {
    this.#writes++;
    if (this.#due()) this.#draw(`Writing: ${counted(this.#writes, "target")}`);
  }

  clear(): void {
    if (Number.isFinite(this.#drawnAt)) this.#draw("");
  }

  #due(): boolean {
    return this.#stream.isTTY && process.env.TERM !== "dumb" && performance.now() - this.#drawnAt >= REDRAW_MS;
  }

  #draw(text: string): void {
    this.#drawnAt = performance.now();
    this.#stream.cursorTo(0);
    this.#stream.clearLine(0);
    this.#stream.write(text);
  }
}
