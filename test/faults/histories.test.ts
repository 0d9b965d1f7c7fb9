import { expect, test, vi } from "vitest";
import { FAULTS } from "./faults.ts";
import { MODES } from "./installation.ts";
import { simulatedHistory } from "./simulated.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));

const FIRST = Number(process.env.FAULT_SEED ?? 0);
const COUNT = Number(process.env.FAULT_HISTORIES ?? 200);
const ON_THE_BUS = /entry|publish|event/;

test.for(MODES)(
  `%s: the promise holds over ${COUNT} simulated histories from seed ${FIRST}`,
  { timeout: 60_000 + COUNT * 2000 },
  async (mode) => {
    const struck = new Set();
    let writes = 0;
    for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
      const history = await simulatedHistory(seed, mode);
      for (const fault of history.struck) struck.add(fault);
      writes += history.writes;
    }
    expect(writes).toBeGreaterThan(COUNT);
    const possible = FAULTS.filter((fault) => mode === "bus" || !ON_THE_BUS.test(fault));
    if (COUNT >= 100) expect([...struck].sort()).toEqual(possible.sort());
  },
);

test("a seed gives the same history each time", async () => {
  expect(await simulatedHistory(7, "bus")).toEqual(await simulatedHistory(7, "bus"));
});
