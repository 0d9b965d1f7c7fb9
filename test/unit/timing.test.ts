import { expect, test, vi } from "vitest";
import { withDeadline } from "../../functions/lib/timing.ts";

test("work with a deadline does not begin once we are stopping", async () => {
  const work = vi.fn(async () => "sent");
  expect(await withDeadline(60_000, new AbortController().signal, work)).toBe("sent");
  await expect(withDeadline(60_000, AbortSignal.abort(), work)).rejects.toMatchObject({ name: "AbortError" });
  expect(work).toHaveBeenCalledOnce();
});
