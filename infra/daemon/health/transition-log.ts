import type { Status } from "../../../events/status.ts";
import { isTrouble } from "../../../functions/lib/judge/finding.ts";
import type { Log } from "../../../functions/lib/reconcile/result-log.ts";
import type { Subscriber } from "../../follow/tracker.ts";

function summaryOf(status: Status): string {
  const rollout = status.kind === "Cluster" ? [] : [status.revision, status.verdict];
  return [status.health, status.warnings.find(isTrouble)?.type, ...rollout].join();
}

/** One line whenever a revision, verdict, health or worst trouble changes. At the start, only troubles are logged. */
export function logTransitions(log: Log): Subscriber {
  return {
    judged({ subject, status, before }) {
      if (!status || (before ? summaryOf(before) === summaryOf(status) : !isTrouble(status))) return;
      const [level, trouble] = [isTrouble(status) ? "warn" : "info", status.warnings.find(isTrouble)] as const;
      const fields = { ...subject, health: status.health, type: trouble?.type };
      if (status.kind === "Cluster")
        return log(level, "cluster changed", { ...fields, reason: status.warnings[0]?.message });
      const { revision, verdict, reason, liveClusters, targetedClusters } = status;
      log(level, "rollout changed", {
        ...fields,
        revision,
        verdict,
        reason: trouble?.message ?? reason,
        liveClusters,
        targetedClusters,
      });
    },
  };
}
