import { scopeKey } from "../../../events/scope.ts";
import { nameOf } from "../output/health-text.ts";
import { clipped, printable } from "../output/terminal.ts";
import type { Answer } from "./gate.ts";
import type { Outcome } from "./outcome.ts";

/** Past this many clusters, a log gets a source's count now and then, and not for each of them. */
const MANY_CLUSTERS = 50;
const COUNT_EVERY_MS = 5000;
const BAR_WIDTH = 10;

/** On a terminal, one line that rewrites itself. In a log, one line for each change of each source. */
export class WaitProgress {
  readonly #stream: NodeJS.WriteStream;
  readonly #namesSources: boolean;
  readonly #rewrites: boolean;
  readonly #last = new Map<string, { text: string; verdict: string; at: number }>();

  constructor(stream: NodeJS.WriteStream, namesSources: boolean) {
    this.#stream = stream;
    this.#namesSources = namesSources;
    this.#rewrites = stream.isTTY === true && process.env.TERM !== "dumb";
  }

  outcome({ answers }: Outcome): void {
    const several = answers.some(({ namespace }) => namespace !== answers[0]?.namespace);
    const lineOf = (answer: Answer): string => {
      const { liveClusters, targetedClusters, verdict, reason, namespace } = answer;
      const source = this.#namesSources ? `${nameOf(answer)}${several ? ` -n ${namespace}` : ""}: ` : "";
      return `${source}${liveClusters ?? 0}/${targetedClusters} live${verdict === "live" ? "" : `, ${verdict}: ${reason}`}`;
    };
    if (!this.#rewrites) {
      if (this.#last.delete("")) this.#last.clear();
      for (const answer of answers)
        this.#log(scopeKey(answer), answer.verdict, lineOf(answer), answer.targetedClusters > MANY_CLUSTERS);
      return;
    }
    const sum = (count: (answer: Answer) => number): number =>
      answers.reduce((total, answer) => total + count(answer), 0);
    const done = Math.floor(
      (BAR_WIDTH * sum(({ liveClusters }) => liveClusters ?? 0)) /
        Math.max(
          sum(({ targetedClusters }) => targetedClusters),
          1,
        ),
    );
    const behind = answers.find(({ final }) => !final);
    this.#draw(`[${"#".repeat(done).padEnd(BAR_WIDTH, ".")}] ${behind ? lineOf(behind) : ""}`);
  }

  lost(reason: string): void {
    if (this.#rewrites) this.#draw(`trying again: ${reason}`);
    else this.#log("", "lost", `trying again: ${reason}`, false);
  }

  clear(): void {
    if (this.#rewrites) this.#stream.write("\r\u001b[K");
  }

  #draw(text: string): void {
    this.#stream.write(`\r${clipped(timed(text), (this.#stream.columns || 80) - 4)}\u001b[K`);
  }

  #log(key: string, verdict: string, text: string, busy: boolean): void {
    const [last, at] = [this.#last.get(key), performance.now()];
    if (text === last?.text || (busy && verdict === last?.verdict && at - last.at < COUNT_EVERY_MS)) return;
    this.#stream.write(`${timed(text)}\n`);
    this.#last.set(key, { text, verdict, at });
  }
}

function timed(text: string): string {
  return printable(`${`${Math.floor(performance.now() / 1000)}s`.padStart(4)}  ${text}`);
}
