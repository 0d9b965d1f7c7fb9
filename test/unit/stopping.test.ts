import { expect, test } from "vitest";
import { rolloutRecord } from "../../functions/rollout-record/slice.ts";
import { InProcess } from "../../infra/daemon/engine/in-process.ts";
import { Task } from "../../infra/daemon/engine/task.ts";
import { recordingTelemetry } from "../support/telemetry.ts";

test.for([
  ["the API server", false, ["error"], "failed"],
  ["our own stop", true, [], "done"],
])("a read that %s cuts short", async ([, isStopping, levels, type]) => {
  const client = { serves: () => Promise.reject(new Error("cut short")) };
  const signal = isStopping ? AbortSignal.abort() : new AbortController().signal;
  const [telemetry, scope] = [recordingTelemetry(), { namespace: "w" }];
  const work = { scope, drifts: [{ task: new Task(rolloutRecord.name, scope) }], mend: rolloutRecord.reconcile };
  expect(await new InProcess({ client, signal }, telemetry).mend(work)).toEqual([{ type }]);
  expect(telemetry.lines.map(({ level }) => level)).toEqual(levels);
});
