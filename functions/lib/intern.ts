/** A full pool is cleared, so that values which nothing uses any more cannot pile up. */
const MAX_POOL_SIZE = 20_000;
const MAX_KEY_CHARS = 2000;

const strings = new Map<string, unknown>();
const others = new Map<string, unknown>();

/** One copy of a JSON value that many objects repeat, such as a commit or a set of counts. It must not be changed. */
export function intern<T>(value: T): T {
  if (value === undefined) return value;
  const [pool, key] = typeof value === "string" ? [strings, value] : [others, JSON.stringify(value)];
  if (key.length > MAX_KEY_CHARS) return value;
  const known = pool.get(key);
  if (known !== undefined) return known as T;
  if (pool.size >= MAX_POOL_SIZE) pool.clear();
  pool.set(key, value);
  return value;
}
