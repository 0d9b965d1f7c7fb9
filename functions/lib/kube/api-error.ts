import * as z from "zod";
import { Problem } from "../errors.ts";
import { text } from "./fields.ts";

export type Failure =
  | "gone"
  | "conflict"
  | "expired"
  | "unauthenticated"
  | "denied"
  /** The server will never take this write to this object, so a retry is pointless. */
  | "refused"
  | "transient";

export class ApiError extends Problem {
  override name = "ApiError";
  readonly failure: Failure;

  constructor(failure: Failure, message: string) {
    super(message);
    this.failure = failure;
  }
}

export function isFailure(error: unknown, ...failures: Failure[]): error is ApiError {
  return error instanceof ApiError && failures.includes(error.failure);
}

/** A proxy's 403 and 413 are treated like the server's own. Any other error of a proxy's is retried. */
const PROXY_FAILURES: Readonly<Record<number, Failure>> = { 403: "denied", 413: "refused" };

const statusSchema = z.object({ kind: z.literal("Status"), code: z.int(), message: text });

/** Explains a failed response. Only the API server's own Status can say what became of an object. */
export function responseError(action: string, code: number, body: unknown): ApiError {
  const status = statusSchema.safeParse(body).data;
  if (status?.code === code) return apiError(action, code, status.message);
  // These mean the same from a proxy as from the server.
  if (code === 401 || code === 429 || code >= 500) return apiError(action, code, "");
  return new ApiError(
    PROXY_FAILURES[code] ?? "transient",
    `cannot ${action}: the answer ${code} is not the API server's; a proxy on the way likely sent it, ` +
      "so check its rules and the kubeconfig's server address",
  );
}

/**
 * Explains a failed request, such as `patch bundledeployments.fleet.cattle.io`, in our own words.
 * The server's message is only matched, never repeated: it can quote a whole object, users' values included.
 */
export function apiError(action: string, code: number, message: string): ApiError {
  const fail = (failure: Failure, cause: string): ApiError => new ApiError(failure, `cannot ${action}: ${cause}`);

  const gate = /(?:ValidatingAdmissionPolicy|admission webhook) ['"]([\w.-]{1,253})['"].* denied/s.exec(message);
  if (gate) return fail("refused", `the admission rule "${gate[1]}" denied it`);
  // A quota and a terminating namespace also give 403, but RBAC is not the cause.
  const quota = /is forbidden: (exceeded|status unknown for) quota: ([\w.-]{1,253})/.exec(message);
  if (quota) {
    const trouble = quota[1] === "exceeded" ? "is used up; raise it" : "has not been counted yet; try again later";
    return fail("transient", `the namespace's ResourceQuota "${quota[2]}" ${trouble}`);
  }
  if (/is forbidden: unable to create new content in namespace \S+ because it is being terminated/.test(message)) {
    return fail("refused", "the namespace is being deleted; if that is stuck, check its finalizers");
  }
  if (code === 413 || (code === 500 && /request is too large|larger than max/.test(message))) {
    return fail(
      "refused",
      "the object would pass etcd's size limit; spread its clusters or resources over more objects",
    );
  }
  if (code === 410 || (code === 504 && /too large resource version/i.test(message))) {
    return fail("expired", "the server no longer has that version");
  }
  switch (code) {
    case 401:
      return new ApiError(
        "unauthenticated",
        "the API server refused our credential (401 Unauthorized); log in again or renew it",
      );
    case 403:
      return fail(
        "denied",
        "403 Forbidden; grant this identity that right (the Helm chart's roles list all that we need)",
      );
    case 404:
      return fail("gone", "404 Not Found");
    case 409:
      return fail("conflict", "other writers kept changing the object");
    case 400:
    case 422:
      return fail("refused", `the server found it invalid (${code}); check the object against its CRD`);
    default:
      return fail("transient", `the API server answered ${code}; try again later`);
  }
}
