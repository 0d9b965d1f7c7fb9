import type { DocumentParser, DocumentSink } from "./document.ts";
import { JsonPiece } from "./json-piece.ts";
import { BrokenInput, checkObjectSize, MAX_DEPTH, tooDeep } from "./limits.ts";

const code = (char: string): number => char.charCodeAt(0);
const NEWLINE = code("\n");
const SPACE = code(" ");
const QUOTE = code('"');
const BACKSLASH = code("\\");
const COMMA = code(",");
const OPEN_ARRAY = code("[");
const CLOSE_ARRAY = code("]");
const OPEN_OBJECT = code("{");
const CLOSE_OBJECT = code("}");

const LIST_KEY = /"(?:items|data)"\s*:\s*\[$/;
const LIST_KEY_CHARS = 100;

interface OpenList {
  readonly depth: number;
  readonly firstLine: number;
  item: JsonPiece;
  isEmpty: boolean;
}

/**
 * JSON values in a row, each an object, a list with `items` or `data`, or an array. This only finds where each value
 * and each item ends, and hands them to `JSON.parse` one by one, so items are never held together.
 */
export class JsonDocument implements DocumentParser {
  readonly takesBlocks = true;
  readonly #sink: DocumentSink;
  #root: JsonPiece | undefined;
  #list: OpenList | undefined;
  #depth = 0;
  #inString = false;
  #escaped = false;

  constructor(sink: DocumentSink) {
    this.#sink = sink;
  }

  write(text: string, line: number, startsLine: boolean): void {
    // A comment is skipped, and so is the null that jq prints for what it does not find.
    const skips = startsLine && (text.startsWith("#") || (!this.#root && text.startsWith("null")));
    this.#scan(skips ? text.replace(/^(?:#.*|null)/, "") : text, line);
    try {
      checkObjectSize(this.#open?.text.length ?? 0, line);
    } catch (error) {
      // A missing bracket makes one object of all that follows.
      throw this.#open?.fault() ?? error;
    }
  }

  end(line: number): void {
    if (this.#open) throw this.#open.fault() ?? new BrokenInput(line, "the JSON is cut short");
  }

  get #open(): JsonPiece | undefined {
    return this.#list?.item ?? this.#root;
  }

  #scan(text: string, firstLine: number): void {
    let line = firstLine;
    let from = 0;
    const gather = (end: number): void => {
      if (this.#open) this.#open.text += text.slice(from, end);
      from = end;
    };

    for (let at = this.#inString ? this.#skipString(text, 0, line) : 0; at < text.length; at++) {
      const char = text.charCodeAt(at);
      if (char <= SPACE) {
        if (char === NEWLINE) line++;
      } else if (char === OPEN_OBJECT || char === OPEN_ARRAY) {
        if (++this.#depth > MAX_DEPTH) throw tooDeep(line);
        if (this.#depth === 1) {
          from = at;
          this.#root = new JsonPiece(line);
        }
        if (char === OPEN_ARRAY && this.#depth <= 2 && !this.#list) {
          gather(at + 1);
          this.#openList(line);
        }
      } else if (this.#depth === 0) {
        throw new BrokenInput(line, "invalid JSON");
      } else if (char === QUOTE) {
        at = this.#skipString(text, at + 1, line) - 1;
      } else if (char === COMMA || char === CLOSE_OBJECT || char === CLOSE_ARRAY) {
        if (this.#depth === this.#list?.depth) {
          gather(at);
          this.#endItem(this.#list, line, char !== COMMA);
          if (char === COMMA) from++;
        }
        if (char !== COMMA && --this.#depth === 0) {
          gather(at + 1);
          this.#sink.document(this.#root?.parse(line), line);
          this.#root = undefined;
        }
      }
    }
    gather(text.length);
  }

  /** Returns where the string ends, or the text's length if it goes on in the next write. */
  #skipString(text: string, from: number, line: number): number {
    let at = this.#escaped ? from + 1 : from;
    this.#inString = true;
    while (this.#inString && at < text.length) {
      const char = text.charCodeAt(at++);
      if (char === QUOTE) this.#inString = false;
      else if (char === BACKSLASH) at++;
      else if (char === NEWLINE) throw new BrokenInput(line, "invalid JSON: a string does not end on its line");
    }
    this.#escaped = at > text.length;
    return at;
  }

  #openList(line: number): void {
    if (this.#depth === 1 || LIST_KEY.test(this.#root?.text.slice(-LIST_KEY_CHARS) ?? ""))
      this.#list = { depth: this.#depth, firstLine: line, item: new JsonPiece(line), isEmpty: true };
  }

  #endItem(list: OpenList, line: number, isLast: boolean): void {
    if (!isLast || !list.isEmpty || list.item.text.trim() !== "") this.#sink.item(list.item.parse(line), line);
    list.item = new JsonPiece(line);
    list.isEmpty = false;
    if (!isLast) return;
    this.#root?.skip(line - list.firstLine);
    this.#list = undefined;
  }
}
