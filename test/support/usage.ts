// What processes use, from Linux's /proc.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../infra/sandbox/until.ts";

export function peakMiB(pid) {
  return Math.round(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024);
}

export function cpuSeconds(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

export const serverSeconds = (sandbox) => cpuSeconds(sandbox.apiServerPid) + cpuSeconds(sandbox.etcdPid);

/** Until the control plane and these processes together use under a seventh of a core, so that a start-up is not counted. */
export function untilIdle(sandbox, ...pids) {
  const used = () => pids.reduce((sum, pid) => sum + cpuSeconds(pid), serverSeconds(sandbox));
  const idle = async () => {
    const before = used();
    await sleep(700);
    return used() - before < 0.1;
  };
  return until("the control plane to be idle", idle, 900_000);
}
