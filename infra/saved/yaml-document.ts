import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from "js-yaml";
import type { DocumentParser, DocumentSink } from "./document.ts";
import { BrokenInput, checkObjectSize, MAX_DEPTH, tooDeep } from "./limits.ts";

const BATCH_CHARS = 2 ** 19;
const MAX_EXPANDED_VALUES = 2_000_000;
const schema = CORE_SCHEMA.withTags(mergeTag);

/** Aliases can make a few lines stand for billions of values, or for a cycle. */
function checkExpansion(root: unknown, line: number): void {
  let values = 0;
  const visit = (value: unknown, depth: number): void => {
    if (depth > MAX_DEPTH) throw tooDeep(line);
    if (++values > MAX_EXPANDED_VALUES) throw new BrokenInput(line, "aliases expand to over 2,000,000 values");
    if (typeof value === "object" && value !== null)
      for (const member of Object.values(value)) visit(member, depth + 1);
  };
  visit(root, 0);
}

function parse(lines: readonly string[], lineOf: (index: number) => number): unknown[] {
  const source = lines.join("");
  try {
    const documents = loadAll(source, { schema, maxDepth: MAX_DEPTH });
    if (source.includes("&")) checkExpansion(documents, lineOf(0));
    // The parser's strings are slices that would keep all of the file's text alive; a copy's are not.
    return JSON.parse(JSON.stringify(documents));
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    // Not its message, which quotes the lines around the place.
    throw new BrokenInput(lineOf(error.mark?.line ?? 0), `invalid YAML: ${error.reason.slice(0, 120)}`);
  }
}

/**
 * `kubectl get -o yaml` prints one document, however many objects it holds, and a parser needs many times a
 * document's size in memory. So a long top-level `items` goes to the parser in batches, cut where an item starts.
 */
export class YamlDocument implements DocumentParser {
  readonly takesBlocks = false;
  readonly #sink: DocumentSink;
  readonly #firstLine: number;
  readonly #lines: string[] = [];
  #chars = 0;
  #items: { readonly index: number; dash?: string; open: boolean; linesCut: number } | undefined;

  constructor(sink: DocumentSink, firstLine: number) {
    this.#sink = sink;
    this.#firstLine = firstLine;
  }

  write(text: string, line: number, startsLine: boolean): void {
    if (startsLine) this.#followItems(text);
    this.#lines.push(startsLine ? text : (this.#lines.pop() ?? "") + text);
    this.#chars += text.length;
    checkObjectSize(this.#chars, line);
  }

  end(): void {
    for (const value of parse(this.#lines, (index) => this.#lineOf(index))) this.#sink.document(value, this.#firstLine);
  }

  #followItems(text: string): void {
    const items = this.#items;
    if (!items) {
      if (/^items:\s*(#.*\s*)?$/.test(text)) this.#items = { index: this.#lines.length + 1, open: true, linesCut: 0 };
      return;
    }
    if (!items.open) return;
    items.dash ??= /^ *-(?=\s)/.exec(text)?.[0];
    if (items.dash && text.startsWith(items.dash) && /\s/.test(text.charAt(items.dash.length))) {
      if (this.#chars > BATCH_CHARS) this.#cutBatch(items);
    } else if (/^[^\s#]/.test(text)) {
      items.open = false;
    }
  }

  #cutBatch(items: { readonly index: number; linesCut: number }): void {
    const firstLine = this.#lineOf(items.index);
    const batch = this.#lines.splice(items.index);
    for (const item of parse(batch, (index) => firstLine + index).flat()) this.#sink.item(item, this.#firstLine);
    items.linesCut += batch.length;
    this.#chars -= batch.reduce((chars, text) => chars + text.length, 0);
  }

  #lineOf(index: number): number {
    return this.#firstLine + index + (this.#items && index >= this.#items.index ? this.#items.linesCut : 0);
  }
}
