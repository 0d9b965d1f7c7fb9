import { messageOf, Problem } from "../../../functions/lib/errors.ts";
import { DEFAULT_CHECK_IN_MS } from "../../../functions/lib/fleet/fleet-config.ts";
import { GIT_REPO } from "../../../functions/lib/fleet/kinds.ts";
import { isFailure } from "../../../functions/lib/kube/api-error.ts";
import { Unreachable } from "../../../functions/lib/kube/transport.ts";
import { theOnly, type Wanted } from "../../../functions/lib/rollout/find.ts";
import { Gate, type GateOptions, type Outcome } from "../../../functions/lib/rollout/gate.ts";
import { HealthReader } from "../../../functions/lib/rollout/reader.ts";
import { refuseIfUnmatchable } from "../../../functions/lib/rollout/rules/revision.ts";
import { type Rollout, rolloutOf } from "../../../functions/lib/rollout/rules/rollout.ts";
import type { Quorum } from "../../../functions/lib/rollout/verdict.ts";
import { Waiter } from "../../../functions/lib/rollout/waiter.ts";
import { pause, sharedAbortController } from "../../../functions/lib/timing.ts";
import { connect } from "../connect.ts";
import { EXIT } from "../exit.ts";
import { outcomeJson } from "../output/health-json.ts";
import { jsonText, styleOf } from "../output/terminal.ts";
import { outcomeText, WaitProgress } from "../output/wait-text.ts";
import { findLive, type JudgingFlags, savedEvidence } from "./judging.ts";

/** Until a first answer, a server that is restarting looks like a wrong address, which should not take long to learn. */
const FIRST_ANSWER_MS = 15_000;
const RETRY_MS = 500;
/** The last look begins at the timeout, and may take this long. */
const LAST_LOOK_MS = 10_000;

interface WaitFlags extends JudgingFlags {
  readonly revision?: string;
  readonly timeout: number;
  readonly grace: number;
  readonly minClusters?: Quorum;
  readonly afterPoll?: boolean;
}

export async function wait(name: Wanted, flags: WaitFlags): Promise<void> {
  const wanted = { ...name, namespace: flags.namespace };
  const once = flags.filename !== undefined || flags.timeout === 0;
  if (once && flags.afterPoll)
    throw new Problem("--after-poll has to wait, so it goes with neither -f nor --timeout 0");
  const { revision, minClusters: quorum, grace: graceMs, afterPoll } = flags;
  const options: GateOptions = { revision, quorum, graceMs, afterPoll, once };
  const outcome = flags.filename
    ? await lookAtFiles(flags.filename, wanted, flags, options)
    : await waitLive(wanted, flags, options);

  process.exitCode = outcome.verdict === "live" ? EXIT.ok : (outcome.unproven && EXIT.trouble) || EXIT.drift;
  process.stdout.write(
    flags.output === "json"
      ? jsonText(outcomeJson(outcome))
      : outcomeText(outcome, !once && !outcome.final, styleOf(process.stdout)),
  );
}

function refuseWrongQuestion(rollout: Rollout, { revision, afterPoll }: WaitFlags): void {
  const { source, subject } = rollout;
  if (revision !== undefined && !source)
    throw new Problem("a Bundle has no revision; leave out --revision, or wait for its source");
  if (revision !== undefined && source) refuseIfUnmatchable(source, rollout, revision);
  if (afterPoll && (subject.kind !== GIT_REPO.kind || (source?.head && !source.polling)))
    throw new Problem(`--after-poll needs a GitRepo that tells when it was polled, which ${subject.name} does not`);
}

async function lookAtFiles(
  paths: readonly string[],
  wanted: Wanted,
  flags: WaitFlags,
  options: GateOptions,
): Promise<Outcome> {
  const { store, clock } = await savedEvidence(paths, flags);
  const rollout = rolloutOf(store, theOnly(store, wanted), clock);
  if (!rollout) throw new Problem(`${wanted.name} is not in the input`);
  refuseWrongQuestion(rollout, flags);
  return new Gate(options).look(rollout, 0);
}

async function waitLive(wanted: Wanted, flags: WaitFlags, options: GateOptions): Promise<Outcome> {
  const [reading, watching] = [sharedAbortController(), sharedAbortController()];
  const progress = new WaitProgress(process.stderr);
  const leftMs = Math.max(flags.timeout - performance.now(), 0);
  const timers = options.once
    ? []
    : [setTimeout(() => watching.abort(), leftMs), setTimeout(() => reading.abort(), leftMs + LAST_LOOK_MS)];

  const begin = async (): Promise<[Waiter, Outcome]> => {
    const reader = new HealthReader(await connect(flags, reading.signal), reading.signal);
    const [{ subject }, checkInMs = DEFAULT_CHECK_IN_MS, release] = await Promise.all([
      findLive(reader, wanted),
      flags.checkInInterval ?? reader.checkInInterval(),
      reader.release(),
    ]);
    const waiter = new Waiter({
      ...{ reader, subject, checkInMs, asOf: flags.asOf },
      gate: new Gate({ ...options, release }),
      check: (rollout) => refuseWrongQuestion(rollout, flags),
      onOutcome: (outcome) => progress.outcome(outcome),
      onLost: (reason) => progress.lost(reason),
    });
    return [waiter, await lookOrFail(waiter, wanted)];
  };

  try {
    const [waiter, first] = await patiently(begin, Math.min(flags.timeout, FIRST_ANSWER_MS), progress, reading.signal);
    if (first.final || options.once) return first;
    progress.outcome(first);
    return (await waiter.follow(watching.signal)) ?? (await lookOrFail(waiter, wanted));
  } catch (error) {
    if (reading.signal.aborted) throw new Problem("could not tell: the API server did not answer in time");
    throw watching.signal.aborted && error instanceof Problem ? new Problem(`could not tell: ${error.message}`) : error;
  } finally {
    progress.clear();
    for (const timer of timers) clearTimeout(timer);
    for (const controller of [watching, reading]) controller.abort();
  }
}

async function lookOrFail(waiter: Waiter, { name }: Wanted): Promise<Outcome> {
  const outcome = await waiter.look();
  if (!outcome) throw new Problem(`${name} is gone`);
  return outcome;
}

async function patiently<T>(
  attempt: () => Promise<T>,
  untilMs: number,
  progress: WaitProgress,
  signal: AbortSignal,
): Promise<T> {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const passing = error instanceof Unreachable || isFailure(error, "transient");
      if (!passing || performance.now() + RETRY_MS > untilMs) throw error;
      progress.lost(messageOf(error));
      await pause(RETRY_MS, signal);
    }
  }
}
