import { posix } from "node:path";
import { pipeline } from "node:stream";
import { crc32 } from "node:zlib";
import { extract } from "tar-stream";
import { type Entry, fromBufferPromise, openPromise, type ZipFile } from "yauzl";
import { Problem } from "../../functions/lib/errors.ts";
import { type Bytes, TAR_BLOCK_BYTES } from "./bytes.ts";
import { checkPipedZipSize, type InputBudget } from "./limits.ts";
import { mayHoldObjects } from "./names.ts";
import { bundleExtras } from "./support-bundle.ts";

/** A file in an archive that may hold objects. Its bytes must be read before the next is asked for. */
export interface ArchiveEntry {
  readonly name: string;
  readonly bytes: Bytes;
}

export const isTar = (head: Buffer): boolean => head.toString("latin1", 257, 262) === "ustar";
export const isEmptyTar = (head: Buffer): boolean => head.length >= TAR_BLOCK_BYTES && head.every((byte) => byte === 0);
export const isZip = (head: Buffer): boolean => ["504b0304", "504b0506"].includes(head.toString("hex", 0, 4));

/** Skips hidden folders except at the top, since the archive may have been made from one. */
function isWanted(name: string): boolean {
  return !/\/\.[^./]|^\.git\/|\/$/.test(name) && mayHoldObjects(posix.basename(name));
}

export async function* tarEntries(bytes: Bytes, budget: InputBudget): AsyncIterable<ArchiveEntry> {
  const archive = extract();
  pipeline(budget.metered(bytes), archive, () => {});
  for await (const entry of archive) {
    const { name, type, size = 0 } = entry.header;
    budget.expect(size);
    if (type === "file" && isWanted(name)) yield { name, bytes: entry as Bytes };
    else entry.resume();
  }
}

/** A zip's index is at its end, so one that is not a file is held in memory. */
export async function* zipEntries(source: string | Bytes, budget: InputBudget): AsyncIterable<ArchiveEntry> {
  const { zip, entries } = await indexOf(typeof source === "string" ? source : await held(source));
  try {
    const isExtra = bundleExtras(entries.map(({ fileName }) => fileName));
    const wanted = entries.filter(({ fileName }) => isWanted(fileName) && !isExtra(fileName));
    budget.expect(wanted.reduce((size, entry) => size + entry.uncompressedSize, 0));
    for (const entry of wanted) yield { name: entry.fileName, bytes: contentOf(zip, entry) };
  } finally {
    zip.close();
  }
}

async function held(bytes: Bytes): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bytes) {
    size += chunk.length;
    checkPipedZipSize(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function indexOf(source: string | Buffer): Promise<{ zip: ZipFile; entries: Entry[] }> {
  try {
    const zip = await (typeof source === "string"
      ? openPromise(source, { autoClose: false })
      : fromBufferPromise(source));
    const entries: Entry[] = [];
    for await (const entry of zip.eachEntry()) entries.push(entry);
    return { zip, entries };
  } catch (cause) {
    throw new Problem("the archive is cut short or damaged", { cause });
  }
}

async function* contentOf(zip: ZipFile, entry: Entry): Bytes {
  if (entry.isEncrypted()) throw new Problem("it is encrypted; unpack the archive and name the folder");
  let checksum = 0;
  for await (const chunk of await zip.openReadStreamPromise(entry)) {
    checksum = crc32(chunk, checksum);
    yield chunk;
  }
  if (checksum !== entry.crc32) throw new Problem("the archive is damaged");
}
