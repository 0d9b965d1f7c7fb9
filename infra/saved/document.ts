/** Takes what is parsed from a file. A long list's items come one by one, before the document that held them. */
export interface DocumentSink {
  item(value: unknown, line: number): void;
  document(value: unknown, line: number): void;
}

/** Parses one document of a file. */
export interface DocumentParser {
  /** It can take a run of indented lines in one write, which is much faster. */
  readonly takesBlocks: boolean;
  /** A line with its end, a run of them, or a piece of a very long one. */
  write(text: string, line: number, startsLine: boolean): void;
  end(line: number): void;
}
