import { causesOf, someOf } from "../../../functions/lib/rollout/causes.ts";
import { shortCommit } from "../../../functions/lib/rollout/finding.ts";
import type { Outcome } from "../../../functions/lib/rollout/gate.ts";
import { liveClusters } from "../../../functions/lib/rollout/rules/rollout.ts";
import { obstaclesOf } from "../../../functions/lib/rollout/verdict.ts";
import { bulletLines, moreLine, reachText, textOf } from "./health-text.ts";
import { clipped, printable, type Style, wrapped } from "./terminal.ts";

const MAX_CAUSES = 8;
const MAX_NAMES = 10;
const MAX_LOG_CHARS = 300;
/** Past this many clusters, a log gets the count now and then, and not for each of them. */
const MANY_CLUSTERS = 50;
const COUNT_EVERY_MS = 5000;
const BAR_WIDTH = 10;

function reach({ rollout, verdict }: Outcome): string {
  return reachText({
    live: rollout.blind ? undefined : liveClusters(rollout),
    targeted: rollout.targeted.atLeast,
    verdict: verdict === "live" ? "live" : "progressing",
    fleetReady: verdict !== "superseded" && (rollout.source?.fleetReady ?? false),
  });
}

export function outcomeText(outcome: Outcome, timedOut: boolean, style: Style): string {
  const { rollout, revision, verdict, reason, notes, unproven } = outcome;
  const { kind, namespace, name } = rollout.subject;
  const { green, red, dim } = style.colors;
  const what = `${kind} ${namespace}/${name}${revision && ` at ${shortCommit(revision)}`}`;
  const word = unproven ? "unproven" : verdict;
  const head = wrapped(`${timedOut ? `timed out, ${word}` : word}: ${what}`, 0, style);

  const byReason = verdict === "superseded" || unproven;
  const causes = byReason ? [] : causesOf(obstaclesOf(rollout));
  const bullets = [...(causes.length === 0 && reason ? [{ message: reason, troubled: true }] : []), ...causes];
  const unexplained = rollout.clusters
    .filter(({ live, obstacle }) => !live && !obstacle)
    .map(({ displayName }) => displayName);
  return textOf([
    ...head.map(verdict === "live" ? green : red),
    ...wrapped(reach(outcome), 2, style),
    ...bullets.slice(0, MAX_CAUSES).flatMap((bullet) => bulletLines(bullet, { indent: 2, maxNames: MAX_NAMES }, style)),
    ...moreLine(bullets.length - MAX_CAUSES, "cause", 2, style),
    ...(unexplained.length > 0 && !byReason
      ? wrapped(`behind: ${someOf(unexplained.sort(), MAX_NAMES)}`, 2, style)
      : []),
    ...notes.flatMap((note) => wrapped(note, 2, style).map(dim)),
  ]);
}

/** On a terminal, one line that rewrites itself. In a log, one line for each change. */
export class WaitProgress {
  readonly #stream: NodeJS.WriteStream;
  readonly #rewrites: boolean;
  #last = { text: "", verdict: "", at: 0 };

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    this.#rewrites = stream.isTTY === true && process.env.TERM !== "dumb";
  }

  outcome({ rollout, verdict, reason }: Outcome): void {
    const [live, targeted] = [liveClusters(rollout), rollout.targeted.atLeast];
    const done = Math.floor((BAR_WIDTH * live) / Math.max(targeted, 1));
    const bar = this.#rewrites ? `[${"#".repeat(done).padEnd(BAR_WIDTH, ".")}] ` : "";
    this.#write(verdict, `${bar}${live}/${targeted} live, ${verdict}: ${reason}`, targeted > MANY_CLUSTERS);
  }

  lost(reason: string): void {
    this.#write("lost", `trying again: ${reason}`, false);
  }

  clear(): void {
    if (this.#rewrites && this.#last.text !== "") this.#stream.write("\r\u001b[K");
  }

  #write(verdict: string, text: string, busy: boolean): void {
    const at = performance.now();
    const line = printable(`${`${Math.floor(at / 1000)}s`.padStart(4)}  ${text}`);
    if (this.#rewrites) {
      this.#stream.write(`\r${clipped(line, (this.#stream.columns || 80) - 4)}\u001b[K`);
    } else {
      const tooSoon = busy && verdict === this.#last.verdict && at - this.#last.at < COUNT_EVERY_MS;
      if (text === this.#last.text || tooSoon) return;
      this.#stream.write(`${clipped(line, MAX_LOG_CHARS)}\n`);
    }
    this.#last = { text, verdict, at };
  }
}
