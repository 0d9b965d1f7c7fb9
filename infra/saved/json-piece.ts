import { BrokenInput } from "./limits.ts";

const V8_POSITION = /^Unexpected end of JSON input$|JSON at position (\d+)(?: \(.*\))?$/;

/** The text of one JSON value, as it is gathered from a file. */
export class JsonPiece {
  text = "";
  readonly #firstLine: number;
  readonly #gaps: { readonly at: number; readonly lines: number }[] = [];

  constructor(firstLine: number) {
    this.#firstLine = firstLine;
  }

  /** Notes that this many lines of the file, a list's items, are not in the text. */
  skip(lines: number): void {
    this.#gaps.push({ at: this.text.length, lines });
  }

  parse(lastLine: number): unknown {
    try {
      return JSON.parse(this.text);
    } catch {
      throw this.fault() ?? new BrokenInput(lastLine, "invalid JSON");
    }
  }

  /** Finds the first broken line by bisection, since V8's own message quotes the input and often has no position. */
  fault(): BrokenInput | undefined {
    if (couldStartJson(this.text)) return undefined;
    const lines = this.text.split("\n");
    const upTo = (count: number): string => lines.slice(0, count).join("\n");
    let [sound, broken] = [0, lines.length];
    while (broken - sound > 1) {
      const middle = (sound + broken) >> 1;
      if (couldStartJson(`${upTo(middle)}\n`)) sound = middle;
      else broken = middle;
    }
    const end = upTo(broken).length;
    const skipped = this.#gaps.reduce((sum, { at, lines }) => sum + (at < end ? lines : 0), 0);
    return new BrokenInput(this.#firstLine + sound + skipped, "invalid JSON");
  }
}

function couldStartJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch (error) {
    const found = V8_POSITION.exec((error as Error).message);
    return found !== null && Number(found[1] ?? text.length) >= text.length;
  }
}
