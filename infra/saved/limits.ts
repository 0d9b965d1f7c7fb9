import { Problem } from "../../functions/lib/errors.ts";

/** A dump of 100,000 BundleDeployments is under 1 GiB. */
const MAX_INPUT_BYTES = 4 * 2 ** 30;
/** etcd stores 1.5 MiB at most; indentation makes that a few times more. */
const MAX_OBJECT_CHARS = 16 * 2 ** 20;
const MAX_PIPED_ZIP_BYTES = 256 * 2 ** 20;
export const MAX_DEPTH = 100;

/** Something is wrong at a line of the file being read; whoever knows the file's name adds it. */
export class BrokenInput extends Problem {
  readonly line: number;

  constructor(line: number, cause: string) {
    super(cause);
    this.line = line;
  }
}

export function checkObjectSize(chars: number, line: number): void {
  if (chars > MAX_OBJECT_CHARS) throw new BrokenInput(line, "one object is over the limit of 16 MiB");
}

export function checkPipedZipSize(bytes: number): void {
  if (bytes > MAX_PIPED_ZIP_BYTES)
    throw new Problem("a zip in a pipe is over the limit of 256 MiB; name its file with -f");
}

export function tooDeep(line: number): BrokenInput {
  return new BrokenInput(line, `nesting is over the limit of ${MAX_DEPTH} levels`);
}

/** Counts all input, after decompression. */
export class InputBudget {
  #bytes = 0;

  /** For a size that is known ahead, so that the refusal comes before the reading. */
  expect(bytes: number): void {
    if (this.#bytes + bytes > MAX_INPUT_BYTES) {
      throw new Problem("the input is over the limit of 4 GiB; check one workspace at a time");
    }
  }

  async *metered(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of chunks) {
      this.expect(chunk.length);
      this.#bytes += chunk.length;
      yield chunk;
    }
  }
}
