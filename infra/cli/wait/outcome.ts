import type { Answer } from "./gate.ts";

const WORST_FIRST: readonly Answer["verdict"][] = ["failed", "superseded", "progressing", "blocked", "live"];

/** The answers of all the sources of one wait, taken together. */
export interface Outcome extends Pick<Answer, "verdict" | "unproven" | "final"> {
  /** An answer is `skipped` here only if the verdict leaves it out. */
  readonly answers: readonly Answer[];
}

/** It passes when every source that counts is live, and ends as soon as one cannot be. */
export function outcomeOf(all: readonly Answer[]): Outcome {
  const anyLive = all.some(({ verdict }) => verdict === "live");
  const answers = all.map((answer) =>
    answer.skipped && !anyLive ? { ...answer, skipped: false, final: false } : answer,
  );
  const behind = answers.filter(({ verdict, skipped }) => verdict !== "live" && !skipped);
  return {
    answers,
    verdict: WORST_FIRST.find((verdict) => behind.some((answer) => answer.verdict === verdict)) ?? "live",
    unproven: behind.length > 0 && behind.every(({ unproven }) => unproven),
    final: behind.some(({ final }) => final) || answers.every(({ final }) => final),
  };
}
