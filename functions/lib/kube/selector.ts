import * as z from "zod";
import { Problem } from "../errors.ts";
import { own } from "../json.ts";
import { type Labels, labels, listOf, text } from "./fields.ts";

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values: readonly string[];
}

/** Every requirement must hold, so an empty selector matches all. */
export type Selector = readonly Requirement[];

export const selectorSchema: z.ZodType<Selector> = z
  .object({
    matchLabels: labels,
    matchExpressions: listOf(z.object({ key: text, operator: text, values: listOf(text) })),
  })
  .transform(({ matchLabels, matchExpressions }) => [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: "In", values: [value] })),
    ...matchExpressions,
  ]);

const MAX_QUERY_TERMS = 4;
const LABEL_NAME = /^[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?$/;
const KEY_PREFIX = /^(?=.{1,253}$)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$/;

export function isLabelValue(value: string): boolean {
  return value === "" || LABEL_NAME.test(value);
}

function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  return LABEL_NAME.test(key.slice(slash + 1)) && (slash < 0 || KEY_PREFIX.test(key.slice(0, slash)));
}

const quote = (value: string): string => JSON.stringify(value.slice(0, 80));

function requirementFault({ key, operator, values }: Requirement): string | undefined {
  if (!isLabelKey(key)) return `${quote(key)} is not a label key`;
  const malformed = values.find((value) => !isLabelValue(value));
  if (malformed !== undefined) return `${quote(malformed)} is not a label value`;
  if (operator === "In" || operator === "NotIn") return values.length > 0 ? undefined : `${operator} needs values`;
  if (operator === "Exists" || operator === "DoesNotExist") {
    return values.length === 0 ? undefined : `${operator} takes no values`;
  }
  return `${quote(operator)} is not an operator`;
}

/** Why Kubernetes would refuse this selector, if it would. */
export function selectorFault(selector: Selector): string | undefined {
  return selector.map(requirementFault).find((fault) => fault !== undefined);
}

/** For a selector without a fault. */
export function matches(selector: Selector, objectLabels: Labels): boolean {
  return selector.every(({ key, operator, values }) => {
    const value = own(objectLabels, key);
    if (operator === "Exists") return value !== undefined;
    if (operator === "DoesNotExist") return value === undefined;
    const listed = value !== undefined && values.includes(value);
    return operator === "In" ? listed : !listed;
  });
}

function parseRequirement(term: string): Requirement {
  const [, setKey, word, list = ""] = /^(\S+)\s+(in|notin)\s*\((.*)\)$/.exec(term) ?? [];
  if (setKey) {
    return { key: setKey, operator: word === "in" ? "In" : "NotIn", values: list.split(",").map((v) => v.trim()) };
  }
  const [, key, sign, value = ""] = /^([^\s!=]+)\s*(!=|==?)\s*(.*)$/.exec(term) ?? [];
  if (key) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };
  return term.startsWith("!")
    ? { key: term.slice(1).trim(), operator: "DoesNotExist", values: [] }
    : { key: term, operator: "Exists", values: [] };
}

/** Reads the syntax of `kubectl get -l`. */
export function parseSelector(source: string): Selector {
  const terms = source.trim() === "" ? [] : source.split(/,(?![^()]*\))/);
  const selector = terms.map((term) => parseRequirement(term.trim()));
  const fault = selectorFault(selector);
  if (fault) throw new Problem(`${fault}; write a label selector such as env=prod,tier in (a,b)`);
  return selector;
}

export function formatSelector(selector: Selector): string {
  const term = ({ key, operator, values }: Requirement): string => {
    if (values.length === 0) return operator === "Exists" ? key : `!${key}`;
    if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  };
  return selector.map(term).join(",");
}

/** A query that selects at least what the selector does. Sets are left out, since they can be too long for a URL. */
export function equalitiesIn(selector: Selector): string | undefined {
  const equalities = selector.filter(
    (one) => one.operator === "In" && one.values.length === 1 && !requirementFault(one),
  );
  return formatSelector(equalities.slice(0, MAX_QUERY_TERMS)) || undefined;
}
