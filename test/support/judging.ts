import { judge } from "../../functions/lib/judge/judge.ts";
import { Gate } from "../../infra/cli/wait/gate.ts";
import { Ancestry } from "../../infra/cli/wait/git/ancestry.ts";

const GRACE_MS = 60_000;

/** Looks at one store after another, as `wait` does through its tracker. With `once`, as `wait -f` does. */
export function waiter(subject, { once = false, revision, afterPoll, clone, timeoutMs = 3_600_000, ...criteria } = {}) {
  let [gate, memory, notBefore, watched] = [];
  return {
    async look(store, now) {
      const graceMs = criteria.graceMs ?? GRACE_MS;
      gate ??= new Gate({
        revision,
        afterPoll,
        ancestry: clone && new Ancestry(clone, 100),
        graceMs,
        ...criteria,
        deadline: once ? undefined : now + timeoutMs,
      });
      notBefore ??= once ? 0 : now;
      const judgement = judge(memory, store, subject, now, { ...criteria, once, watched, notBefore });
      [memory, watched] = [judgement?.memory, true];
      return judgement && gate.look(judgement, now);
    },
    /** What happens until the next look is not seen. */
    interrupt() {
      [notBefore, watched] = [];
    },
  };
}
