import { constants } from "node:os";

const tasks = new Set<() => void>();

function runAll(): void {
  // Last in, first out: processes end before their folder goes.
  for (const task of [...tasks].reverse()) task();
}

/** Runs a synchronous task once: when the returned function is called, or else as this process ends, Ctrl-C included. */
export function onCleanup(task: () => void): () => void {
  if (!process.listeners("exit").includes(runAll)) {
    process.on("exit", runAll);
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
      process.on(signal, () => process.exit(128 + constants.signals[signal]));
    }
  }
  const once = (): void => {
    if (tasks.delete(once)) task();
  };
  tasks.add(once);
  return once;
}
