// The build under test, as a black box, and the bare script that it is compared with.
import { readdirSync, readFileSync } from "node:fs";
import { until } from "../../infra/sandbox/until.ts";
import { cli, DIST, daemon, launch, ROOT } from "../support/cli.ts";
import { fakeAws } from "../support/fake-aws.ts";
import { lambdaInstance, STAGE_ENV } from "../support/lambda.ts";
import { scratchFile } from "../support/loopback.ts";
import { cpuSeconds, untilIdle } from "../support/usage.ts";

export const BARE = `${ROOT}test/bench/bare.mjs`;
export const SLICES = readdirSync(`${DIST}/functions`);
export const countsClusters = SLICES.includes("cluster-counts");
export const hasWait = /^\s+wait\b/m.test((await cli(["--help"])).stdout);

export const FUNCTION_ENV = { ...STAGE_ENV, FLEET_STATUS_SLICES: SLICES.join(",") };
export const handlerOf = (slice) => `${DIST}/functions/${slice}/index.js`;

/** As many as a new AWS account would let each function have while two are busy, with two to spare. */
const MAX_INSTANCES = 4;
const DOCKERFILE = readFileSync(`${ROOT}infra/chart/Dockerfile`, "utf8");
/** How the image starts Node. */
const IMAGE = {
  env: Object.fromEntries([...DOCKERFILE.matchAll(/^ENV (\w+)=(.*)$/gm)].map((match) => match.slice(1))),
  nodeFlags: JSON.parse(/^ENTRYPOINT (.*)$/m.exec(DOCKERFILE)[1]).slice(1, -1),
};

export async function startBare(sandbox, mode, ...args) {
  const script = launch(process.execPath, [BARE, mode, sandbox.kubeconfig(), ...args]);
  await until(
    () => `the bare script: ${script.stderr}`,
    () => script.stdout,
  );
  return {
    stop() {
      if (script.child.exitCode !== null) throw new Error(`the bare script ended early: ${script.stderr}`);
      script.child.kill();
    },
  };
}

/** Plays Lambda: an event goes to an idle instance of its function, else to a new one, else it waits. */
export async function startFunctions(sandbox) {
  const aws = await fakeAws();
  aws.secret = readFileSync(sandbox.kubeconfig(), "utf8");
  const pools = new Map(SLICES.map((slice) => [slice, { all: [], idle: [], waiting: [] }]));
  const failures = [];

  async function invoke(slice, detail) {
    const pool = pools.get(slice);
    if (pool.idle.length === 0 && pool.all.length < MAX_INSTANCES) {
      pool.all.push(lambdaInstance(handlerOf(slice), { ...FUNCTION_ENV, AWS_ENDPOINT_URL: aws.url }));
      pool.idle.push(pool.all.at(-1));
    }
    const instance = pool.idle.pop() ?? (await new Promise((resolve) => pool.waiting.push(resolve)));
    const result = await instance.invoke({ source: "fleet-status", "detail-type": slice, detail });
    if (result.error) failures.push(result.error);
    if (pool.waiting.length > 0) pool.waiting.shift()(instance);
    else pool.idle.push(instance);
    return { ...result, pid: instance.pid };
  }
  // The bus asks this of each entry as it arrives, which is the moment to deliver it.
  // A stage without destinations has the rule of `notify` turned off.
  aws.failsEntry = ({ DetailType, Detail }) =>
    void ((DetailType !== "notify" || aws.destinations.CreatedDate) && invoke(DetailType, JSON.parse(Detail)));

  const instances = () => [...pools.values()].flatMap(({ all }) => all);
  return {
    aws,
    invoke,
    failures,
    instances,
    cpuSeconds: () => instances().reduce((sum, { pid }) => sum + cpuSeconds(pid), 0),
    isIdle: () => [...pools.values()].every(({ all, idle }) => all.length === idle.length),
    async stop() {
      for (const pool of pools.values()) pool.waiting.length = 0;
      await Promise.all(instances().map((instance) => instance.stop()));
      aws.close();
    },
  };
}

/**
 * Both modes resolve when their start-up is over, so that it does not count towards what comes next.
 * `destinations` is the text of that file.
 */
export const MODES = {
  async run(sandbox, destinations) {
    const notify = destinations ? ["--notify", scratchFile(destinations)] : [];
    const run = await daemon(["run", "--kubeconfig", sandbox.kubeconfig(), ...notify]);
    await untilIdle(sandbox, run.child.pid);
    return run;
  },

  async forward(sandbox, destinations) {
    const functions = await startFunctions(sandbox);
    if (destinations) functions.aws.destinations = { SecretString: destinations, CreatedDate: Date.now() / 1000 };
    const forward = await daemon(["forward", "--bus", "bench", "--kubeconfig", sandbox.kubeconfig()], {
      nodeFlags: IMAGE.nodeFlags,
      env: { ...IMAGE.env, AWS_ENDPOINT_URL: functions.aws.url },
    });
    do await untilIdle(sandbox, forward.child.pid);
    while (!functions.isIdle());
    const { stop } = forward;
    // A SIGTERM would publish what waits, and that work would run into the next measurement.
    return Object.assign(forward, { functions, stop: () => stop("SIGKILL").then(functions.stop) });
  },
};
