import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { DecodeStream } from "encoding-sniffer";

export type Bytes = AsyncIterable<Buffer>;

/** A stream's start, and the whole stream again. */
export interface Peeked {
  readonly head: Buffer;
  readonly bytes: Bytes;
}

export const TAR_BLOCK_BYTES = 512;

export async function peek(stream: Bytes, length: number): Promise<Peeked> {
  const rest = stream[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  while (head.length < length) {
    const next = await rest.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* bytes(): Bytes {
    yield head;
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  return { head, bytes: bytes() };
}

/** Looks at enough of a stream to tell its format, through gzip where there is one. */
export async function sniff(stream: Bytes): Promise<Peeked & { readonly gzipped: boolean }> {
  const stored = await peek(stream, TAR_BLOCK_BYTES);
  if (stored.head[0] !== 0x1f || stored.head[1] !== 0x8b) return { ...stored, gzipped: false };
  const inflated = pipeline(stored.bytes, createGunzip(), () => {});
  return { ...(await peek(inflated, TAR_BLOCK_BYTES)), gzipped: true };
}

/** UTF-8, or what a byte-order mark says: PowerShell redirects to UTF-16. */
export function decoded(bytes: Bytes): AsyncIterable<string> {
  return pipeline(Readable.from(bytes), new DecodeStream({ transportLayerEncodingLabel: "utf-8" }), () => {});
}
