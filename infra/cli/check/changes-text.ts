import { groupBy } from "../../../functions/lib/collections.ts";
import { isObject, type Json, type Path } from "../../../functions/lib/json.ts";
import type { Change } from "../../../functions/lib/reconcile/owned.ts";
import { clipped, counted, printable, type Style, wrapped } from "../output/terminal.ts";

const INDENT = 4;
const VALUE_WIDTH = 16;
const MAX_FIELDS = 12;
const MAX_VALUE_CHARS = 200;

function fieldName([top, ...path]: Path): string {
  // The key of a label or annotation says enough, and is long enough.
  if (top === "metadata") return path.at(-1) ?? "";
  return path.map((key, index) => (/^\w+$/.test(key) ? `${index > 0 ? "." : ""}${key}` : `[${key}]`)).join("");
}

function valueText(value: Json): string {
  if (value === null || value === undefined) return "(none)";
  if (Array.isArray(value))
    return value.map((item) => (isObject(item) ? Object.values(item).join(" ") : item)).join(", ");
  if (!isObject(value)) return value === "" ? '""' : String(value);
  const nonZero = Object.entries(value).filter(([, member]) => member);
  return nonZero.map(([key, member]) => `${key} ${valueText(member)}`).join(", ") || "all zero";
}

function cell(values: readonly Json[]): string {
  const [first = "", ...others] = new Set(values.map(valueText));
  const shown = clipped(first, MAX_VALUE_CHARS);
  return printable(others.length > 0 ? `${shown} or ${counted(others.length, "other value")}` : shown);
}

function fieldWidth({ width }: Style): number {
  return Math.min(width, 100) - INDENT - 2 * VALUE_WIDTH;
}

export function columnHeads(title: string, style: Style): string {
  const heads = "stored".padEnd(VALUE_WIDTH).concat("right");
  return style.colors.bold(title.padEnd(INDENT + fieldWidth(style))) + style.colors.dim(heads);
}

/** A row for each field. The changes may come from many targets with the same drift. */
export function changeLines(changes: readonly Change[], style: Style): string[] {
  const { red, green, dim } = style.colors;
  const fields = [...groupBy(changes, ({ path }) => fieldName(path))];
  const lines = fields.slice(0, MAX_FIELDS).flatMap(([name, alike]) => {
    const [stored, right] = [cell(alike.map(({ from }) => from)), cell(alike.map(({ to }) => to))];
    const nameLines = wrapped(name, INDENT, style);
    if (stored.length >= VALUE_WIDTH || right.length > VALUE_WIDTH) {
      const below = (label: string, text: string, paint: (text: string) => string): string[] =>
        wrapped(text, INDENT + 10, style).map(
          (line, index) =>
            `${" ".repeat(INDENT + 2)}${dim((index === 0 ? label : "").padEnd(8))}${paint(line.trimStart())}`,
        );
      return [...nameLines, ...below("stored", stored, red), ...below("right", right, green)];
    }
    const column = INDENT + fieldWidth(style);
    const beside = (nameLines.at(-1)?.length ?? 0) < column ? (nameLines.pop() ?? "") : "";
    return [...nameLines, beside.padEnd(column) + red(stored.padEnd(VALUE_WIDTH)) + green(right)];
  });
  if (fields.length > MAX_FIELDS)
    lines.push(dim(`${" ".repeat(INDENT)}and ${counted(fields.length - MAX_FIELDS, "more field")}`));
  return lines;
}
