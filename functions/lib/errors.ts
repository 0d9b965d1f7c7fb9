import type * as z from "zod";

/** A failure whose message is ours: it names the cause and remedy, and is safe to print or log. */
export class Problem extends Error {
  override name = "Problem";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, which unlike its message never quotes data. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

/** Names the first field that is wrong and how, without its value. */
export function describeIssue({ issues: [issue] }: z.ZodError): string {
  const place = issue?.path.join(".");
  return `${place ? `${place}: ` : ""}${issue?.message}`;
}

export function parseOrRefuse<T>(schema: z.ZodType<T>, value: unknown, subject: string): T {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new Problem(`${subject}: ${describeIssue(parsed.error)}`);
  return parsed.data;
}
