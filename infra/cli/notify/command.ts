import { Problem } from "../../../functions/lib/errors.ts";
import { parseRepository } from "../../../functions/lib/fleet/repository.ts";
import { sharedAbortController } from "../../../functions/lib/timing.ts";
import { attempt } from "../../../functions/notify/attempt.ts";
import { parseDestinations } from "../../../functions/notify/config.ts";
import { type Commit, Undelivered } from "../../../functions/notify/destination.ts";
import { COMMIT_HASH } from "../../../functions/notify/wording.ts";
import { readDestinationsText } from "../../daemon/notify/destinations-file.ts";
import { EXIT } from "../exit.ts";
import type { OutputFlags } from "../flags.ts";
import { jsonText } from "../output/terminal.ts";

export interface NotifyFlags extends OutputFlags {
  readonly destination?: readonly string[];
  readonly commit?: string;
}

/** Reads the address of a commit's page, such as `https://github.com/acme/shop/commit/4f1c…`. */
function commitAt(page: string): Commit {
  const [, address = "", sha = ""] = /^(.+?)(?:\/-)?\/commit\/(\w+)\/?$/.exec(page) ?? [];
  const repository = parseRepository(address);
  if (repository && COMMIT_HASH.test(sha)) return { repository, sha };
  throw new Problem("--commit is not the address of a commit's page; give https://HOST/OWNER/NAME/commit/FULL-HASH");
}

/** Sends each destination a test message, and says what it answered. It needs no cluster. */
export async function notify(path: string, flags: NotifyFlags): Promise<void> {
  const commit = flags.commit === undefined ? undefined : commitAt(flags.commit);
  const origin = path === "-" ? "standard input" : path;
  const all = parseDestinations(origin, await readDestinationsText(path));
  const names = all.map(({ name }) => name);
  if (names.length === 0) throw new Problem(`${origin} has no destinations`);
  const unknown = flags.destination?.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new Problem(`${origin} has no destination "${unknown}"; it has ${names.join(", ")}`);

  const { signal } = sharedAbortController();
  const chosen = all.filter(({ name }) => flags.destination?.includes(name) ?? true);
  const results = await Promise.all(
    chosen.map(async ({ name, type, test }) => {
      const answer = await attempt(signal, (deadline) => test(deadline, commit));
      return answer instanceof Undelivered
        ? { name, type, ok: false, answer: answer.message }
        : { name, type, ok: true, answer };
    }),
  );
  const lines = results.map(
    ({ name, type, ok, answer }) => `${ok ? "ok    " : "FAILED"} ${name} (${type}): ${answer}\n`,
  );
  process.stdout.write(flags.output ? jsonText({ destinations: results }) : lines.join(""));
  process.exitCode = results.every(({ ok }) => ok) ? EXIT.ok : EXIT.drift;
}
