/** Hidden files, and the secrets, manifests and plain text of a `fleet dump`. */
const NOT_OURS = /^(?:secrets|contents|events|metrics)_|^\./;
/** `PLURAL_NAMESPACE_NAME`, as `fleet dump` names an object. */
const DUMP_ENTRY = /^[a-z]+s_[a-z0-9-]*_[a-z0-9.-]+$/;
const DATA_FILE = /\.(?:ya?ml|json|jsonl|ndjson)(?:\.gz)?$/i;
const ARCHIVE = /\.(?:tgz|tar|tar\.gz|zip)$/i;

/** Which files of a folder or archive are opened at all. */
export function mayHoldObjects(name: string): boolean {
  return !NOT_OURS.test(name) && (isDumpEntry(name) || DATA_FILE.test(name) || saysNothing(name));
}

/** A name without an extension could be saved objects or a Makefile, so only the content can tell. */
export function saysNothing(name: string): boolean {
  return !name.includes(".") && !isDumpEntry(name);
}

export function isArchiveName(name: string): boolean {
  return ARCHIVE.test(name);
}

export function isDumpEntry(name: string): boolean {
  return DUMP_ENTRY.test(name);
}
