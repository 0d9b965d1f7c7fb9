import { Telemetry } from "../../infra/daemon/telemetry.ts";

/** Telemetry whose log lines are kept in `lines`. */
export function recordingTelemetry() {
  const lines = [];
  return Object.assign(new Telemetry((level, msg, fields) => lines.push({ level, msg, ...fields })), { lines });
}

/** The values of the series that start with `name`, in Prometheus's text format. */
export function series(text, name) {
  const lines = text.split("\n").filter((line) => line.startsWith(`fleet_status_${name}`));
  return lines.map((line) => Number(line.split(" ").at(-1)));
}

/** Their sum. Throws if there is none, so that a misspelt name cannot pass for zero. */
export function metric(text, name) {
  const values = series(text, name);
  if (values.length === 0) throw new Error(`no series starts with fleet_status_${name}`);
  return values.reduce((sum, value) => sum + value);
}
