import { createPrivateKey } from "node:crypto";
import appJwt from "universal-github-app-jwt";
import * as z from "zod";
import { FORGE_MEANINGS } from "../commit-status.ts";
import { Undelivered } from "../destination.ts";
import { token } from "../fields.ts";
import { type Answer, accepted, jsonIn, type Meanings } from "../http.ts";
import { encodedPath } from "../wording.ts";

/** A token lasts an hour. */
const KEEP_TOKEN_MS = 50 * 60_000;

const MEANINGS: Meanings = {
  ...FORGE_MEANINGS,
  401: ["unavailable", "check the App's id and private key"],
  403: ["forbidden", "the App's installation is suspended"],
  404: ["forbidden", "install the App on this repository"],
  422: ["forbidden", "give the App the right to write commit statuses"],
};

const privateKey = z.string().transform((pem, context) => {
  try {
    return createPrivateKey(pem).export({ type: "pkcs8", format: "pem" }).toString();
  } catch {
    context.addIssue("not a private key; paste the App's PEM file, indented, below `privateKey: |`");
    return z.NEVER;
  }
});

export const appKeys = z.strictObject({ id: token, privateKey });

export type Call = (
  path: string,
  credential: string,
  body: object | undefined,
  signal: AbortSignal,
  readsBody?: boolean,
) => Promise<Answer>;

function fieldOf<T>(answer: Answer, schema: z.ZodType<T>): T {
  const field = jsonIn(accepted(answer, MEANINGS), schema);
  if (field === undefined) throw new Undelivered("unavailable", "the answer is not GitHub's; check `api`");
  return field;
}

/** Signs in as a GitHub App. It has one installation for each owner of repositories. */
export class GitHubApp {
  readonly #keys: z.output<typeof appKeys>;
  readonly #call: Call;
  readonly #tokens = new Map<string | undefined, { readonly token: string; readonly until: number }>();

  constructor(keys: z.output<typeof appKeys>, call: Call) {
    this.#keys = keys;
    this.#call = call;
  }

  async jwt(): Promise<string> {
    const { id, privateKey } = this.#keys;
    // An App's id must be a number in the token, and its client id text.
    return (await appJwt({ id: /^\d+$/.test(id) ? Number(id) : id, privateKey })).token;
  }

  /** It can write commit statuses and nothing else, whatever the App may do. */
  async tokenFor(project: string, signal: AbortSignal): Promise<string> {
    const owner = project.split("/")[0];
    const kept = this.#tokens.get(owner);
    if (kept && kept.until > Date.now()) return kept.token;

    const jwt = await this.jwt();
    const installation = await this.#call(`/repos/${encodedPath(project)}/installation`, jwt, undefined, signal);
    const { id } = fieldOf(installation, z.object({ id: z.int() }));
    const rights = { permissions: { statuses: "write" } };
    const grant = await this.#call(`/app/installations/${id}/access_tokens`, jwt, rights, signal);
    const granted = fieldOf(grant, z.object({ token }));
    this.#tokens.set(owner, { ...granted, until: Date.now() + KEEP_TOKEN_MS });
    return granted.token;
  }

  forget(project: string): void {
    this.#tokens.delete(project.split("/")[0]);
  }
}
