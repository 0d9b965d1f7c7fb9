import { Problem } from "../../../functions/lib/errors.ts";

export async function show(_target: unknown, _flags: unknown): Promise<void> {
  throw new Problem("show is not yet ported to the store");
}
