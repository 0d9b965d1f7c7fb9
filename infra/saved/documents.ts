import type { DocumentParser, DocumentSink } from "./document.ts";
import { JsonDocument } from "./json-document.ts";
import { BrokenInput, checkObjectSize } from "./limits.ts";
import { mistakeInLine } from "./mistakes.ts";
import { YamlDocument } from "./yaml-document.ts";

const LONG_LINE_CHARS = 2 ** 16;
// Files that were joined with `cat` keep their byte-order marks, and text from a ticket keeps its Markdown fence.
const LINE_START = /^\uFEFF?(?<marker>(?:---|\.\.\.|```\w*)(?=\s|$))?/;
const NO_CONTENT = /^(?:%|\s*(?:#|$))/;
const JSON_START = /^\s*(?:\{\s*(?:["}]|$)|\[\s*(?:\{\s*(?:"|$)|[[\]]|$))/;

/** Cuts a stream at its document markers, and hands each document to the parser for its syntax. */
export async function readDocuments(chunks: AsyncIterable<string>, sink: DocumentSink): Promise<void> {
  let parser: DocumentParser | undefined;
  let line = 1;
  let startsLine = true;
  let skippedChars = 0;
  /** The document's first line that looks like a known mistake. A parser would blame a later line, in its own terms. */
  let suspect: BrokenInput | undefined;

  const take = (piece: string, lines: number): void => {
    let text = piece;
    if (startsLine && "-.`\uFEFF".includes(text.charAt(0))) {
      const start = LINE_START.exec(text);
      text = text.slice(start?.[0].length);
      if (start?.groups?.marker) {
        parser?.end(line);
        parser = undefined;
        suspect = undefined;
      }
    }
    if (parser || !NO_CONTENT.test(text)) {
      const mistake = startsLine && !suspect && text[0] !== " " && mistakeInLine(text);
      if (mistake) suspect = new BrokenInput(line, mistake);
      parser ??= JSON_START.test(text) ? new JsonDocument(sink) : new YamlDocument(sink, line);
      parser.write(text, line, startsLine);
      skippedChars = 0;
    } else {
      skippedChars += piece.length;
      checkObjectSize(skippedChars, line);
    }
    startsLine = piece.endsWith("\n");
    line += lines;
  };

  /** Takes the whole lines of a text, and returns the rest. */
  const takeLines = (text: string): string => {
    const last = text.lastIndexOf("\n");
    let from = 0;
    let lines = 0;
    for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", end + 1)) {
      lines++;
      if (parser?.takesBlocks && end < last && text[from] === " " && text[end + 1] === " ") continue;
      take(text.slice(from, end + 1), lines);
      from = end + 1;
      lines = 0;
    }
    return text.slice(from);
  };

  try {
    let rest = "";
    for await (const chunk of chunks) {
      rest = takeLines(rest + chunk);
      if (rest.length > LONG_LINE_CHARS) {
        take(rest, 0);
        rest = "";
      }
    }
    if (rest !== "") take(rest, 0);
    parser?.end(line);
  } catch (error) {
    throw error instanceof BrokenInput && suspect ? suspect : error;
  }
}
