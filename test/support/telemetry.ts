import { Telemetry } from "../../infra/forwarder/telemetry.ts";

/** Telemetry whose log lines are kept in `lines`. */
export function recordingTelemetry() {
  const lines = [];
  return Object.assign(new Telemetry((level, msg, fields) => lines.push({ level, msg, ...fields })), { lines });
}

/** The sum of the series that start with `name`, in Prometheus's text format. */
export function metric(text, name) {
  const lines = text.split("\n").filter((line) => line.startsWith(`fleet_status_${name}`));
  return lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
