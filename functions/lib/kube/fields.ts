import * as z from "zod";

// Go's zero values: Fleet reads an absent or null field as "", 0, false or empty.

export const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");
export const count = z
  .int()
  .nullish()
  .transform((value) => value ?? 0);
export const flag = z
  .boolean()
  .nullish()
  .transform((value) => value ?? false);

export function listOf<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(item)
    .nullish()
    .transform((value) => value ?? []);
}

export function struct<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess((value) => value ?? {}, z.object(shape));
}

export type Labels = Readonly<Record<string, string>>;

// Not z.record, which copies the map and refuses one that has the key `constructor`.
export const labels: z.ZodType<Labels> = z
  .custom<Labels>(
    (value) => typeof value === "object" && Object.values(value ?? {}).every((entry) => typeof entry === "string"),
    "expected a map of strings",
  )
  .nullish()
  .transform((value) => value ?? {});

export const conditions = listOf(z.object({ type: text, status: text, reason: text }));

export const metadataSchema = z.object({
  metadata: z.object({
    name: z.string().min(1),
    namespace: z.string().optional(),
    resourceVersion: text,
    deletionTimestamp: text,
    labels,
  }),
});

export type Metadata = z.output<typeof metadataSchema>["metadata"];
