import { Problem } from "../errors.ts";
import { struct, text } from "./fields.ts";

export type Failure =
  | "gone"
  | "conflict"
  | "expired"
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

const statusSchema = struct({ message: text }).catch({ message: "" });

/**
 * Explains a failed request, such as `patch bundledeployments.fleet.cattle.io`, in our own words.
 * The server's message is only matched, never repeated: it can quote a whole object, users' values included.
 */
export function apiError(action: string, code: number, status: unknown): ApiError {
  const { message } = statusSchema.parse(status);
  const fail = (failure: Failure, cause: string): ApiError => new ApiError(failure, `cannot ${action}: ${cause}`);

  const gate = /(?:ValidatingAdmissionPolicy|admission webhook) ['"]([\w.-]{1,253})['"].* denied/s.exec(message);
  if (gate) return fail("refused", `the admission rule "${gate[1]}" denied it`);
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
        "denied",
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
