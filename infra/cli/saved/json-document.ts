import { JSONParser, TokenType } from "@streamparser/json";
import { Problem } from "../../../functions/lib/errors.ts";
import type { DocumentParser, DocumentSink } from "./document.ts";
import { BrokenInput, checkObjectSize, MAX_DEPTH, tooDeep } from "./limits.ts";

/** JSON values in a row, each an object, a list with `items` or `data`, or an array. Items are never held together. */
export class JsonDocument implements DocumentParser {
  readonly #parser = new JSONParser({ paths: ["$", "$.*", "$.items.*", "$.data.*"], separator: "" });
  #line = 0;
  #depth = 0;
  #chars = 0;

  constructor(sink: DocumentSink) {
    this.#parser.onToken = ({ token }) => {
      if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) this.#depth--;
      if (token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET) this.#depth++;
      if (this.#depth > MAX_DEPTH) throw tooDeep(this.#line);
    };
    this.#parser.onValue = ({ value, parent, stack }) => {
      if (stack.length === 0) sink.document(value, this.#line);
      else if (Array.isArray(parent)) sink.item(parent.pop(), this.#line);
      else return;
      this.#chars = 0;
    };
  }

  write(text: string, line: number, startsLine: boolean): void {
    this.#line = line;
    this.#chars += text.length;
    checkObjectSize(this.#chars, line);
    if (startsLine && text.startsWith("#")) return;
    try {
      this.#parser.write(text);
    } catch (error) {
      // The parser's message quotes the input.
      throw error instanceof Problem ? error : new BrokenInput(line, "invalid JSON");
    }
  }

  end(line: number): void {
    try {
      this.#parser.end();
    } catch {
      throw new BrokenInput(line, "the JSON is cut short");
    }
  }
}
