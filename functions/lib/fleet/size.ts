import * as z from "zod";
import { type Json, valueAt } from "../json.ts";

/** `bytes` is an object's size as it is stored, and `wholeSpec` its spec, both with the fields that we do not read. */
interface Whole {
  readonly bytes: number;
  readonly wholeSpec: Json;
}

/** A schema for this shape that also keeps the object's size and unparsed spec. */
export function withSizeAndSpec<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>> & Whole> {
  return z.preprocess(
    (object) => ({
      ...(object as object),
      bytes: Buffer.byteLength(JSON.stringify(object) ?? ""),
      wholeSpec: valueAt(object, ["spec"]),
    }),
    z.object({ ...shape, bytes: z.number(), wholeSpec: z.unknown() }),
  ) as z.ZodType<z.output<z.ZodObject<Shape>> & Whole>;
}
