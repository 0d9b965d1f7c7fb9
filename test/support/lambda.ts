import { fork } from "node:child_process";
import { once } from "node:events";
import { SLICES } from "../../functions/slices.ts";
import { ISOLATED_ENV, NODE, ROOT } from "./cli.ts";

export const STAGE_ENV = {
  FLEET_STATUS_SLICES: SLICES.map(({ name }) => name).join(","),
  FLEET_STATUS_DRY_RUN: "false",
  FLEET_STATUS_KUBECONFIG_SECRET: "kubeconfig",
  FLEET_STATUS_NOTIFY_SECRET: "destinations",
};

/** A function's bundle in a process of its own. Like a Lambda instance, it takes one invocation at a time. */
export function lambdaInstance(bundle, env, { node = NODE, timeoutMs: defaultTimeoutMs = 300_000 } = {}) {
  const child = fork(`${ROOT}test/support/lambda-runtime.mjs`, [bundle], {
    execPath: node,
    execArgv: [],
    env: { ...ISOLATED_ENV, ...env },
    silent: true,
  });
  const closed = once(child, "close");
  const instance = { pid: child.pid, output: "" };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (text) => {
      instance.output += text;
    });
  }
  let last = Promise.resolve();
  let id = 0;
  return Object.assign(instance, {
    /** Resolves to `{ reply }` or `{ error }`. */
    invoke(payload, timeoutMs = defaultTimeoutMs) {
      last = last.then(async () => {
        child.send({ id: ++id, payload, timeoutMs });
        const ended = closed.then(() => [{ error: `the process ended: ${instance.output}` }]);
        const [{ reply, error }] = await Promise.race([once(child, "message"), ended]);
        return error ? { error } : { reply };
      });
      return last;
    },
    /** Resolves to all that it logged. */
    async stop() {
      await last;
      child.kill();
      await closed;
      return instance.output;
    },
  });
}
