/** As `kubectl diff` exits. */
export const EXIT = { ok: 0, drift: 1, trouble: 2 } as const;
