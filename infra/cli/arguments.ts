import { type Command, Option } from "commander";

/** Moves the flags that stand before the command to just after it, where commander looks for them. */
export function commandFirst(program: Command, args: readonly string[]): string[] {
  if (!args[0]?.startsWith("-")) return [...args];
  const place = placeOfCommand(program, args);
  if (place === -1) return [...args];
  const [command, ...rest] = args.slice(place);
  // Flags and no command get the usage, as no arguments do.
  return command === undefined ? [] : [command, ...args.slice(0, place), ...rest];
}

/** A flag's value can be a command's name, as in `-n run show`, so the flags have to be parsed. */
function placeOfCommand(program: Command, args: readonly string[]): number {
  for (const { options } of program.commands) {
    const parser = program.createCommand().copyInheritedSettings(program).passThroughOptions();
    for (const { flags } of options) parser.addOption(new Option(flags));
    const { operands, unknown } = parser.parseOptions([...args]);
    if (unknown.length === 0) return args.length - operands.length;
  }
  // No command takes all of these flags. The one that is named will say which it lacks.
  const names = program.commands.map((command) => command.name());
  return args.findIndex((word) => names.includes(word));
}
