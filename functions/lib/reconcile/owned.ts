import { isDeepStrictEqual } from "node:util";
import { byBytes, isObject, type Json, type JsonObject, keysOfEither, own, type Path, valueAt } from "../json.ts";

export interface OwnedField {
  readonly path: Path;
  /** A map in which an entry counts even when it is all zeros. */
  readonly keyed?: boolean;
  /** How reports show a value that can quote users' manifests. */
  readonly redact?: (value: Json) => Json;
}

export interface Change {
  readonly path: Path;
  readonly from: Json;
  readonly to: Json;
}

export function ownedUnder(parent: Path, names: readonly string[]): OwnedField[] {
  return names.map((name) => ({ path: [...parent, name] }));
}

/** Absent, null, zero and empty are one stored value to Fleet: all become undefined. */
function meaningOf(value: Json): Json {
  if (Array.isArray(value)) return value.length > 0 ? value.map(meaningOf) : undefined;
  if (!isObject(value)) return value || undefined;
  const entries = Object.entries(value)
    .map(([key, member]) => [key, meaningOf(member)] as const)
    .filter(([, member]) => member !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function changesIn(path: Path, from: Json, to: Json, redact: (value: Json) => Json = (value) => value): Change[] {
  if (isObject(from) && isObject(to)) {
    return keysOfEither(to, from)
      .filter((key) => own(from, key) !== own(to, key))
      .flatMap((key) => changesIn(path.concat(key), own(from, key), own(to, key)));
  }
  if (from === to || isDeepStrictEqual(meaningOf(from), meaningOf(to))) return [];
  return [{ path, from: redact(from) ?? null, to: redact(to) ?? null }];
}

function changesInMap(path: Path, stored: Json, right: Json): Change[] {
  const before = isObject(stored) ? stored : {};
  const after = isObject(right) ? right : {};
  return keysOfEither(after, before)
    .sort(byBytes)
    .flatMap((key) => {
      const from = own(before, key) ?? null;
      const to = own(after, key) ?? null;
      return (from === null) === (to === null)
        ? changesIn([...path, key], from, to)
        : [{ path: [...path, key], from, to }];
    });
}

/** The drift: none when the stored values mean the same as the right ones. */
export function changesBetween(owned: readonly OwnedField[], stored: JsonObject, right: JsonObject): Change[] {
  return owned.flatMap(({ path, keyed, redact }) =>
    (keyed ? changesInMap : changesIn)(path, valueAt(stored, path), valueAt(right, path), redact),
  );
}

/** For telling whether someone has written the owned fields. */
export function ownedValues(owned: readonly OwnedField[], stored: JsonObject): Json[] {
  return owned.map(({ path }) => valueAt(stored, path));
}

/** The JSON merge patch from one value to another, with null for each removed key. Undefined if they are equal. */
function mergePatch(from: Json, to: Json): Json {
  if (to === undefined) return from === undefined ? undefined : null;
  if (!isObject(from) || !isObject(to)) return isDeepStrictEqual(from, to) ? undefined : to;
  const entries = keysOfEither(to, from)
    .map((key) => [key, mergePatch(own(from, key), own(to, key))] as const)
    .filter(([, member]) => member !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function withValueAt(root: Json, [key, ...rest]: Path, value: Json): Json {
  if (key === undefined) return value;
  const parent = isObject(root) ? root : {};
  return { ...parent, [key]: withValueAt(own(parent, key), rest, value) };
}

/** A merge patch that leaves the owned fields exactly as Fleet would store them, and by construction no others. */
export function lockedPatch(
  owned: readonly OwnedField[],
  stored: JsonObject,
  resourceVersion: string,
  right: JsonObject,
): JsonObject {
  let patch: Json = { metadata: { resourceVersion } };
  for (const { path } of owned) {
    const value = mergePatch(valueAt(stored, path), valueAt(right, path));
    if (value !== undefined) patch = withValueAt(patch, path, value);
  }
  return patch as JsonObject;
}
