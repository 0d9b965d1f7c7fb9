import { expect, test, vi } from "vitest";
import { FAULTS } from "./faults.ts";
import { simulatedHistory } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const FIRST = Number(process.env.FAULT_SEED ?? 0);
const COUNT = Number(process.env.FAULT_HISTORIES ?? 1000);

test(`the promise holds over ${COUNT} simulated histories from seed ${FIRST}`, {
  timeout: 60_000 + COUNT * 2000,
}, async () => {
  const struck = new Set();
  let writes = 0;
  for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
    const history = await simulatedHistory(seed);
    for (const fault of history.struck) struck.add(fault);
    writes += history.writes;
  }
  expect(writes).toBeGreaterThan(COUNT);
  if (COUNT >= 100) expect([...struck].sort()).toEqual(FAULTS.toSorted());
});

test("a seed gives the same history each time", async () => {
  expect(await simulatedHistory(7)).toEqual(await simulatedHistory(7));
});
