import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { basename } from "node:path";
import { Problem } from "../../functions/lib/errors.ts";
import { onCleanup } from "./cleanup.ts";
import { until } from "./until.ts";

const KEPT_OUTPUT_CHARS = 4000;

/** A server that we started, and that never outlives us. */
export class Program {
  readonly #name: string;
  readonly #child: ChildProcess;
  readonly #closed: Promise<unknown>;
  readonly #kill: () => void;
  #output = "";
  #ended = false;

  constructor(command: string, args: readonly string[], env: NodeJS.ProcessEnv = process.env) {
    this.#name = basename(command);
    this.#child = spawn(command, args, { env, stdio: ["ignore", "pipe", "pipe"] });
    this.#kill = onCleanup(() => this.#child.kill("SIGKILL"));
    const keep = (text: unknown): void => {
      this.#output = `${this.#output}${text}`.slice(-KEPT_OUTPUT_CHARS);
    };
    this.#child.stdout?.on("data", keep);
    this.#child.stderr?.on("data", keep);
    this.#closed = once(this.#child, "close")
      .catch(keep)
      .then(() => {
        this.#ended = true;
      });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  get output(): string {
    return this.#output;
  }

  /** Fails as soon as the program ends, with the end of its output. */
  async ready(probe: () => Promise<unknown>): Promise<void> {
    await until(
      () => `${this.#name} to start:\n${this.#output}`,
      () => {
        if (this.#ended) throw new Problem(`${this.#name} ended as it started:\n${this.#output}`);
        return probe().catch(() => false);
      },
      120_000,
    );
  }

  async stop(): Promise<void> {
    this.#kill();
    await this.#closed;
  }
}
