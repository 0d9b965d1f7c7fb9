import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import { codeOf, Problem } from "../../functions/lib/errors.ts";
import { byBytes } from "../../functions/lib/json.ts";
import { type ArchiveEntry, isEmptyTar, isTar, isZip, tarEntries, zipEntries } from "./archives.ts";
import { type Bytes, decoded, sniff } from "./bytes.ts";
import { FileFilter } from "./file-filter.ts";
import { BrokenInput, InputBudget } from "./limits.ts";
import { isArchiveName, mayHoldObjects } from "./names.ts";
import { bundleExtras } from "./support-bundle.ts";

export interface SavedFile {
  /** With slashes, and through the archive that holds it. */
  readonly path: string;
  readonly text: AsyncIterable<string>;
  /** The user named it, rather than a folder or archive that happens to hold it. */
  readonly named: boolean;
  /** Notes for the user that the file was skipped, and `what` it holds instead of objects. */
  passOver(what: string): void;
}

const STDIN = "standard input";
const withSlashes = (path: string): string => path.replaceAll(sep, "/");

/**
 * Visits each file behind the paths: files, folders, archives, and `-` for standard input. Nothing is unpacked to disk.
 * Returns what it passed over.
 */
export async function eachSavedFile(
  paths: readonly string[],
  visit: (file: SavedFile) => Promise<void>,
): Promise<string[]> {
  const budget = new InputBudget();
  const filter = new FileFilter();

  async function visitPath(path: string, named: boolean): Promise<void> {
    const info = await stat(path);
    if (info.isDirectory()) {
      const files = (await filesUnder(path)).map(withSlashes);
      const isExtra = bundleExtras(files);
      for (const file of files) if (!isExtra(file)) await naming(file, () => visitPath(file, false));
    } else if (named || info.isFile()) {
      budget.expect(info.size);
      await visitStream(withSlashes(path), createReadStream(path), { named, seekable: info.isFile() });
    }
  }

  async function visitStream(path: string, stream: Bytes, how: { named: boolean; seekable: boolean }): Promise<void> {
    const { head, bytes, gzipped } = await sniff(stream);
    if (isZip(head)) return visitEntries(path, zipEntries(how.seekable && !gzipped ? path : bytes, budget), true);
    // Zeros under another name are a file that a crash left, not an archive.
    if (isTar(head) || (isEmptyTar(head) && (gzipped || isArchiveName(path))))
      return visitEntries(path, tarEntries(bytes, budget), false);
    return visitText(path, budget.metered(bytes), how.named);
  }

  /** A tar counts against the input limit as a whole, so an entry is counted again only if it is gzipped. */
  async function visitEntries(archive: string, entries: AsyncIterable<ArchiveEntry>, meter: boolean): Promise<void> {
    for await (const entry of entries) {
      await naming(entry.name, async () => {
        const { bytes, gzipped } = await sniff(entry.bytes);
        await visitText(`${archive}/${entry.name}`, meter || gzipped ? budget.metered(bytes) : bytes, false);
      });
    }
  }

  async function visitText(path: string, stream: Bytes, named: boolean): Promise<void> {
    const read = (bytes: Bytes): Promise<void> =>
      visit({ path, text: decoded(bytes), named, passOver: (what) => filter.note(what, path) });
    await (named ? read(stream) : filter.admit(path, stream, read));
  }

  for (const path of new Set(paths)) {
    await (path === "-"
      ? naming(STDIN, () => visitStream(STDIN, process.stdin, { named: true, seekable: false }))
      : naming(path, () => visitPath(path, true)));
  }
  return filter.passedOver();
}

/** Links to folders are not followed, so a cycle of them cannot trap us. */
async function filesUnder(folder: string): Promise<string[]> {
  const files: string[][] = [];
  for (const entry of (await readdir(folder, { withFileTypes: true })).sort((a, b) => byBytes(a.name, b.name))) {
    const path = join(folder, entry.name);
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory()) {
      files.push(await filesUnder(path));
    } else if (mayHoldObjects(entry.name) || isArchiveName(entry.name)) {
      // A broken link is kept, so that the error names it and not its folder.
      const target = entry.isSymbolicLink() ? await stat(path).catch(() => undefined) : entry;
      if (!target?.isDirectory()) files.push([path]);
    }
  }
  return files.flat();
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
