import { script } from "@bomb.sh/tab";
import tab from "@bomb.sh/tab/commander";
import type { Command } from "commander";
import { commandFirst } from "../arguments.ts";

export function printScript(shell: string): void {
  script(shell, "fleet-status", "fleet-status");
  // Without this, bash would offer no file names.
  if (shell === "bash") process.stdout.write("complete -o default -F __fleet_status_complete fleet-status\n");
}

/** Answers that script, or kubectl, with what the last of these words could become. Both speak Cobra's protocol. */
export function complete(program: Command, words: readonly string[]): void {
  const earlier = commandFirst(program, words.slice(0, -1));
  const last = words.at(-1) ?? "";
  if (takesPath(program, words.at(-2)) || isFileArgument(program, earlier, last)) {
    // No suggestions and no directive: the shell offers file names.
    process.stdout.write(":0\n");
    return;
  }
  const completer = tab(program);
  completer.commands.delete("complete");
  completer.parse([...earlier, last]);
}

function takesPath(program: Command, word = ""): boolean {
  return program.commands
    .flatMap(({ options }) => options)
    .some(({ short, long, flags }) => [short, long].includes(word) && /<(file|path|dir)>$/.test(flags));
}

/** Whether the word stands where its command takes a file, as in `notify FILE`. */
function isFileArgument(program: Command, earlier: readonly string[], word: string): boolean {
  const command = program.commands.find((one) => one.name() === earlier[0]);
  if (command?.registeredArguments[0]?.name() !== "file" || word.startsWith("-")) return false;
  return !command.options.some(({ short, long, required }) => required && [short, long].includes(earlier.at(-1) ?? ""));
}
