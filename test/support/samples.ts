import { readdirSync, readFileSync } from "node:fs";
import { ROOT } from "./cli.ts";

export const samplePath = (name) => `${ROOT}events/samples/${name}.json`;
export const sample = (name) => JSON.parse(readFileSync(samplePath(name), "utf8"));
export const SAMPLE_NAMES = readdirSync(`${ROOT}events/samples`).map((file) => file.replace(".json", ""));
