import { isIPv4 } from "node:net";
import * as z from "zod";
import { destinationName } from "../../events/notification.ts";
import { TRANSITION_TYPES } from "../../events/record.ts";
import { namespaceName } from "../../events/scope.ts";
import { messageOf } from "../lib/errors.ts";
import { parseSelector } from "../lib/kube/selector.ts";

// The keys that the types of destination share. No message here may quote a value, since it could be a secret.

const MAX_LINK_CHARS = 200;
const IN_CLUSTER = /^[\w-]+$|\.svc(\.cluster\.local)?\.?$/;

/** A list, which may be written as its one item. An empty one would silently match nothing. */
export function oneOrMore<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(item).min(1, "it is empty"));
}

/** Trimmed, since a block scalar and a pasted file both end in a newline. */
export const trimmed = z.string().trim();

export const token = trimmed
  .regex(/^[!-~]+$/, "not a token: it is empty, or has spaces or unusual characters")
  .refine((text) => !/^\$[{(]/.test(text), "variables are not expanded; write the token itself");

function isNearby({ hostname }: URL): boolean {
  return isIPv4(hostname) ? hostname.startsWith("127.") : hostname === "[::1]" || IN_CLUSTER.test(hostname);
}

export const address = trimmed.transform((text, context) => {
  const url = /\s/.test(text) ? null : URL.parse(text);
  if (url && (url.protocol === "https:" || (url.protocol === "http:" && isNearby(url)))) return url.href;
  context.addIssue(
    url?.protocol === "http:"
      ? "plain http:// is for loopback and in-cluster services (NAME.NAMESPACE.svc) only; use https://"
      : "not an https:// address",
  );
  return z.NEVER;
});

/** The address of a page about one source. */
export type Link = (source: { readonly kind: string; readonly namespace: string; readonly name: string }) => string;

export const link = trimmed.transform((template, context): Link => {
  const filled: Link = ({ kind, namespace, name }) =>
    template
      .replaceAll("{workspace}", encodeURIComponent(namespace))
      .replaceAll("{kind}", kind.toLowerCase())
      .replaceAll("{name}", encodeURIComponent(name));
  const sample = filled({ kind: "GitRepo", namespace: "a", name: "b" });
  const url = /^https?:\/\/[!-~]+$/.test(sample) ? URL.parse(sample) : null;
  if (!url || url.username || url.password) context.addIssue("give an https:// address without a password or spaces");
  else if (/[{}]/.test(sample)) context.addIssue("it may have only {workspace}, {kind} and {name} in braces");
  else if (template.length > MAX_LINK_CHARS) context.addIssue(`it has over ${MAX_LINK_CHARS} characters`);
  return filled;
});

const selector = z.string().transform((text, context) => {
  try {
    return parseSelector(text);
  } catch (error) {
    context.addIssue(messageOf(error));
    return z.NEVER;
  }
});

export const common = {
  name: destinationName,
  workspaces: oneOrMore(namespaceName).optional(),
  selector: selector.optional(),
  events: oneOrMore(z.enum(TRANSITION_TYPES)).optional(),
};
