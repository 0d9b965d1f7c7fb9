import { createReadStream } from "node:fs";
import { text } from "node:stream/consumers";
import { DecodeStream } from "encoding-sniffer";
import { codeOf, messageOf, Problem } from "../../../functions/lib/errors.ts";
import type { Log } from "../../../functions/lib/reconcile/result-log.ts";
import { parseDestinations } from "../../../functions/notify/config.ts";
import type { Configuration } from "../../../functions/notify/notifier.ts";

/** UTF-8, or what a byte-order mark says. The path `-` is standard input. */
export function readDestinationsText(path: string): Promise<string> {
  const bytes = path === "-" ? process.stdin : createReadStream(path);
  return text(bytes.compose(new DecodeStream({ transportLayerEncodingLabel: "utf-8" }))).catch((error: unknown) => {
    throw new Problem(`cannot read the destinations in ${path} (${codeOf(error)})`);
  });
}

/** The file of `--notify`. It is read before each use, so a rotated secret needs no restart. */
export class DestinationsFile {
  /** Why the file is not in use as it now is. We go on with the last good one. */
  trouble: string | undefined;
  readonly #path: string;
  readonly #log: Log;
  #text: string | undefined;
  #destinations: Configuration["destinations"] = [];
  #readAt = Date.now();

  private constructor(path: string, log: Log) {
    this.#path = path;
    this.#log = log;
  }

  /** Fails on a mistake in the file. */
  static async open(path: string, log: Log): Promise<DestinationsFile> {
    const file = new DestinationsFile(path, log);
    await file.#load();
    return file;
  }

  async read(): Promise<Configuration> {
    const changedAt = this.#readAt;
    try {
      await this.#load();
      this.trouble = undefined;
    } catch (error) {
      const reason = messageOf(error);
      if (reason !== this.trouble) this.#log("error", "keeping the earlier destinations", { reason });
      this.trouble = reason;
    }
    return { destinations: this.#destinations, changedAt };
  }

  async #load(): Promise<void> {
    this.#readAt = Date.now();
    const source = await readDestinationsText(this.#path);
    if (source === this.#text) return;
    this.#destinations = parseDestinations(this.#path, source);
    this.#text = source;
    this.#log("info", "destinations loaded", { destinations: this.#destinations.map(({ name }) => name) });
  }
}
