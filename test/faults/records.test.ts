import { afterEach, expect, test, vi } from "vitest";
import * as confirming from "../../functions/lib/evidence/confirm.ts";
import * as writes from "../../functions/lib/record/write.ts";
import * as reading from "../../functions/rollout-record/read.ts";
import { Announcer } from "../../infra/daemon/engine/announcer.ts";
import { BrokenPromise } from "./history.ts";
import { MODES } from "./installation.ts";
import { recordHistory } from "./record-history.ts";

vi.mock("node:timers/promises", () => import("../support/paused-timers.ts"));
afterEach(() => vi.restoreAllMocks());

const FIRST = Number(process.env.FAULT_SEED ?? 0);
const COUNT = Math.ceil(Number(process.env.FAULT_HISTORIES ?? 200) / 4);

test.for(MODES)(
  `%s: no entry of a record is lost, repeated or reordered in ${COUNT} simulated histories from seed ${FIRST}`,
  { timeout: 60_000 + COUNT * 2000 },
  async (mode) => {
    let entries = 0;
    for (let seed = FIRST; seed < FIRST + COUNT; seed++) entries += (await recordHistory(seed, mode)).entries;
    expect(entries).toBeGreaterThan(2 * COUNT);
  },
);

/** Replaces an export with one that can call the original. */
function wrap(module, name, replacement) {
  const original = module[name];
  vi.spyOn(module, name).mockImplementation(function (...args) {
    return replacement.call(this, original, ...args);
  });
}

test.each([
  [
    "the record's lock",
    "bus",
    () =>
      wrap(writes, "patchRecord", (patch, client, record, ...rest) =>
        patch(client, { ...record, resourceVersion: undefined }, ...rest),
      ),
    /was lost/,
  ],
  [
    "the confirming read",
    "embedded",
    () =>
      wrap(
        confirming,
        "confirm",
        async (_, _reader, subjects, judgeIn, { watched: store }) =>
          new Map(subjects.map((subject) => [subject, { judgement: judgeIn(store, subject), store }])),
      ),
    /live without proof|repeated or reordered/,
  ],
  [
    "the check that a watched source is newer than the recorded one",
    "embedded",
    () =>
      wrap(reading, "startIn", (startIn, { record, ...view }) =>
        startIn({ ...view, record: record && { ...record, status: { ...record.status, resourceVersion: "" } } }),
      ),
    /repeated or reordered/,
  ],
  [
    "the second announcement",
    "bus",
    () =>
      wrap(Announcer.prototype, "mend", function (mend, ...args) {
        this.repeats = { firstMs: 86_400_000, maxMs: 86_400_000 };
        return mend.apply(this, args);
      }),
    /stays behind/,
    ["lost event"],
  ],
])("the histories fail without %s", async (_, mode, mutate, how, armed) => {
  mutate();
  const histories = async () => {
    for (let seed = 0; seed < 300; seed++) await recordHistory(seed, mode, armed);
  };
  const error = await histories().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(BrokenPromise);
  expect(error.message).toMatch(how);
});
