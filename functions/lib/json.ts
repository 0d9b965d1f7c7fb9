export type Json = string | number | boolean | null | undefined | readonly Json[] | JsonObject;
export type JsonObject = { readonly [key: string]: Json };
export type Path = readonly string[];

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Own properties only: `constructor` is a valid label key. */
export function own<T>(record: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.hasOwn(record, key) ? record[key] : undefined;
}

export function valueAt(root: unknown, path: Path): Json {
  let value = root as Json;
  for (const key of path) value = isObject(value) ? own(value, key) : undefined;
  return value;
}

export function keysOfEither(a: JsonObject, b: JsonObject): string[] {
  return [...new Set([...Object.keys(a), ...Object.keys(b)])];
}

/** Orders ASCII names as Go does, by bytes. */
export function byBytes(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
