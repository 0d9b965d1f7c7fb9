const WORST_FIRST = [
  "ErrApplied",
  "WaitingForDependency",
  "WaitApplied",
  "Modified",
  "OutOfSync",
  "Pending",
  "NotReady",
  "Ready",
] as const;

export type BundleState = (typeof WORST_FIRST)[number];

/** Higher is worse. */
export function severity(state: BundleState): number {
  return WORST_FIRST.length - WORST_FIRST.indexOf(state);
}

export function worstState(states: readonly unknown[]): BundleState | undefined {
  return WORST_FIRST.find((state) => states.includes(state));
}

/** Names the first of these states that only a later Fleet knows. */
export function unknownState(states: readonly unknown[]): string | undefined {
  const state = states.find((one) => one && !WORST_FIRST.includes(one as BundleState));
  return state === undefined ? undefined : `the state ${String(state).slice(0, 63)}`;
}
