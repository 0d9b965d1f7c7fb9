import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { DecodeStream } from "encoding-sniffer";
import { extract } from "tar-stream";
import { codeOf, Problem } from "../../functions/lib/errors.ts";
import { byBytes } from "../../functions/lib/json.ts";
import { BrokenInput, InputBudget } from "./limits.ts";

export interface SavedFile {
  readonly text: AsyncIterable<string>;
  /** The user named it, rather than a folder or archive that happens to hold it. */
  readonly named: boolean;
}

type Bytes = AsyncIterable<Buffer>;
type Visit = (file: SavedFile) => Promise<void>;

/** In a `fleet dump`: secrets, manifests, and text that is no object. */
const NOT_OURS = /^(?:secrets|contents|events|metrics)_|^\./;
const DUMP_ENTRY = /^[a-z]+_[a-z0-9-]*_[a-z0-9.-]+$/;
const MAY_HOLD_OBJECTS = /^[^.]+$|\.(?:ya?ml|json|jsonl|ndjson)(?:\.gz)?$/i;
const ARCHIVE = /\.(?:tgz|tar|tar\.gz)$/i;

function isOurs(name: string): boolean {
  return !NOT_OURS.test(name) && (DUMP_ENTRY.test(name) || MAY_HOLD_OBJECTS.test(name));
}

/** Visits each file behind the paths: files, folders, archives, and `-` for standard input. Nothing is unpacked to disk. */
export async function eachSavedFile(paths: readonly string[], visit: Visit): Promise<void> {
  const budget = new InputBudget();
  const visitPath = (path: string, named: boolean): Promise<void> =>
    naming(path, async () => {
      const info = await stat(path);
      if (info.isDirectory()) {
        for (const file of await filesUnder(path)) await visitPath(file, false);
      } else if (named || info.isFile()) {
        budget.expect(info.size);
        await visitStream(createReadStream(path), named, budget, visit);
      }
    });
  for (const path of new Set(paths)) {
    await (path === "-"
      ? naming("standard input", () => visitStream(process.stdin, true, budget, visit))
      : visitPath(path, true));
  }
}

/** Links to folders are not followed, so a cycle of them cannot trap us. */
async function filesUnder(folder: string): Promise<string[]> {
  const files: string[][] = [];
  for (const entry of (await readdir(folder, { withFileTypes: true })).sort((a, b) => byBytes(a.name, b.name))) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) {
      if (!entry.name.startsWith(".")) files.push(await filesUnder(path));
    } else if (isOurs(entry.name) || ARCHIVE.test(entry.name)) {
      if (!entry.isSymbolicLink() || !(await stat(path)).isDirectory()) files.push([path]);
    }
  }
  return files.flat();
}

async function visitStream(stream: Bytes, named: boolean, budget: InputBudget, visit: Visit): Promise<void> {
  const stored = await peek(stream);
  const gzipped = stored.head[0] === 0x1f && stored.head[1] === 0x8b;
  const { head, bytes } = gzipped ? await peek(pipeline(stored.bytes, createGunzip(), () => {})) : stored;
  if (head.toString("latin1", 257, 262) !== "ustar") return visit({ text: decoded(budget.metered(bytes)), named });

  const archive = extract();
  pipeline(budget.metered(bytes), archive, () => {});
  for await (const entry of archive) {
    const { name, type, size = 0 } = entry.header;
    budget.expect(size);
    if (type === "file" && isOurs(basename(name)))
      await naming(name, () => visit({ text: decoded(entry as Bytes), named: false }));
    else entry.resume();
  }
}

/** UTF-8, or what a byte-order mark says: PowerShell redirects to UTF-16. */
function decoded(bytes: Bytes): AsyncIterable<string> {
  return pipeline(Readable.from(bytes), new DecodeStream({ transportLayerEncodingLabel: "utf-8" }), () => {});
}

/** The first tar block, and then the whole stream again. */
async function peek(stream: Bytes): Promise<{ head: Buffer; bytes: Bytes }> {
  const rest = stream[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  while (head.length < 512) {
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

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "no such file or folder",
  EACCES: "no permission to read it",
  Z_BUF_ERROR: "the archive is cut short",
  Z_DATA_ERROR: "the archive is damaged",
};

class NamedProblem extends Problem {}

/** Puts the name and place in front of whatever goes wrong in one file. */
async function naming(name: string, read: () => Promise<void>): Promise<void> {
  try {
    await read();
  } catch (error) {
    if (error instanceof NamedProblem)
      throw error.message.startsWith(name) ? error : new NamedProblem(`${name}: ${error.message}`);
    if (error instanceof BrokenInput) throw new NamedProblem(`${name}, line ${error.line}: ${error.message}`);
    const cause =
      error instanceof Problem
        ? error.message
        : (CAUSES[codeOf(error) ?? ""] ?? `cannot be read (${(error as Error).message})`);
    throw new NamedProblem(`${name}: ${cause}`);
  }
}
