import * as z from "zod";
import type { Json } from "../json.ts";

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

/** As it is stored, unchecked: for fields that we own, and so overwrite when they are wrong. */
export const stored = z.custom<Json>().optional();

/** Milliseconds, or undefined for no time and for Go's zero time. */
export const time = text.transform((value) => (Date.parse(value) > 0 ? Date.parse(value) : undefined));

export const conditions = listOf(z.object({ type: text, status: text, reason: text, message: text }));

export type Condition = z.output<typeof conditions>[number];

export function falseCondition<C extends Condition>(all: readonly C[], type: string): C | undefined {
  return all.find((condition) => condition.type === type && condition.status === "False");
}

export const metadata = z.object({
  name: z.string().min(1),
  namespace: z.string().optional(),
  resourceVersion: text,
  deletionTimestamp: text,
  labels,
});

export const metadataSchema = z.object({ metadata });

export type Metadata = z.output<typeof metadata>;
