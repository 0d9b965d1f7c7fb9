import { readFileSync, statSync } from "node:fs";
import { changeEvent } from "../../events/change-event.ts";
import { SLICES } from "../../functions/slices.ts";
import { ROOT, succeed } from "../support/cli.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { lambdaInstance, STAGE_ENV } from "../support/lambda.ts";
import { scratch } from "../support/loopback.ts";
import { duration, inTurns, number, report, residentMiB, timed } from "./measure.ts";

const bundleOf = (name) => `${ROOT}dist/functions/${name}/index.js`;

export async function packages() {
  const folder = scratch();
  await succeed(`${ROOT}node_modules/.bin/osls`, ["package", "--package", folder], { env: { HOME: scratch() } });
  for (const { name } of SLICES) {
    const kilobytes = Math.round(statSync(`${folder}/${name}.zip`).size / 1000);
    const [cold, bare] = await inTurns(
      9,
      () => timed([bundleOf(name)], STAGE_ENV),
      () => timed(["-e", ""]),
    );
    report(
      `${name}.zip`,
      `${kilobytes} KB; cold import ${duration(cold.ms)}, bare Node ${duration(bare.ms)}`,
      "600 KB",
      kilobytes <= 600,
    );
  }
}

/** What the functions' timeout and memory rest on. The repos are stale after the soak, so those sweeps also write. */
export async function sweeps(site) {
  const aws = await fakeAws();
  aws.secret = readFileSync(site.flags[1], "utf8");
  for (const { name } of SLICES) {
    const instance = lambdaInstance(bundleOf(name), { ...STAGE_ENV, AWS_ENDPOINT_URL: aws.url });
    const startedAt = performance.now();
    const { reply, error } = await instance.invoke(changeEvent(name, {}, { reason: "schedule" }));
    if (error) throw new Error(error);
    report(
      `the ${name} function's sweep at ${number(site.size)}`,
      `${duration(performance.now() - startedAt)}, ${residentMiB(instance.pid)} MiB, ${reply.totals.patched} patched`,
    );
    await instance.stop();
  }
  aws.close();
}
