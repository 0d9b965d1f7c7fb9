import * as z from "zod";

/** An object of this shape, with `bytes`: its size as it is stored, fields that we do not read included. */
export function measured<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>> & { bytes: number }> {
  return z.preprocess(
    (object) => ({ ...(object as object), bytes: Buffer.byteLength(JSON.stringify(object) ?? "") }),
    z.object({ ...shape, bytes: z.number() }),
  ) as z.ZodType<z.output<z.ZodObject<Shape>> & { bytes: number }>;
}
