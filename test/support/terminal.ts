import { EXECUTABLE, launch, NODE } from "./cli.ts";

/** Runs the executable on a terminal of this size, without colour. Both of its streams come out as `stdout`. */
export async function onTerminal(args, { columns = 80, rows = 42 } = {}) {
  const command = [NODE, EXECUTABLE, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  const script = ["--quiet", "--return", "--command", `stty cols ${columns} rows ${rows}; ${command}`, "/dev/null"];
  const result = await launch("script", script, { env: { NO_COLOR: "1", TERM: "dumb" } }).exited;
  return { ...result, stdout: result.stdout.replaceAll("\r\n", "\n") };
}
