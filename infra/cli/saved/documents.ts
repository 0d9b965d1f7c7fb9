import type { DocumentParser, DocumentSink } from "./document.ts";
import { JsonDocument } from "./json-document.ts";
import { checkObjectSize } from "./limits.ts";
import { YamlDocument } from "./yaml-document.ts";

const LONG_LINE_CHARS = 2 ** 16;
// Files that were joined with `cat` keep their byte-order marks.
const LINE_START = /^\uFEFF?(?<marker>(?:---|\.\.\.)(?=\s|$))?/;
const NO_CONTENT = /^(?:%|\s*(?:#|$))/;
const JSON_START = /^\s*(?:\{\s*(?:["}]|$)|\[\s*(?:\{\s*(?:"|$)|[[\]]|$))/;

/** Cuts a stream at its document markers and hands each document, line by line, to the parser for its syntax. */
export async function readDocuments(chunks: AsyncIterable<string>, sink: DocumentSink): Promise<void> {
  let parser: DocumentParser | undefined;
  let line = 1;
  let startsLine = true;
  let skippedChars = 0;

  const take = (piece: string): void => {
    let text = piece;
    if (startsLine && (text[0] === "-" || text[0] === "." || text[0] === "\uFEFF")) {
      const start = LINE_START.exec(text);
      text = text.slice(start?.[0].length);
      if (start?.groups?.marker) {
        parser?.end(line);
        parser = undefined;
      }
    }
    if (parser || !NO_CONTENT.test(text)) {
      parser ??= JSON_START.test(text) ? new JsonDocument(sink) : new YamlDocument(sink, line);
      parser.write(text, line, startsLine);
      skippedChars = 0;
    } else {
      skippedChars += piece.length;
      checkObjectSize(skippedChars, line);
    }
    startsLine = piece.endsWith("\n");
    if (startsLine) line++;
  };

  let rest = "";
  for await (const chunk of chunks) {
    const text = rest + chunk;
    let from = 0;
    for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", from)) {
      take(text.slice(from, end + 1));
      from = end + 1;
    }
    rest = text.slice(from);
    if (rest.length > LONG_LINE_CHARS) {
      take(rest);
      rest = "";
    }
  }
  if (rest !== "") take(rest);
  parser?.end(line);
}
