import parse from "semver/functions/parse.js";

export interface FleetVersion {
  /** Such as `0.16.2-rc.1`. */
  readonly semver: string;
  /** As it was written. */
  readonly text: string;
}

/** Reads an image tag such as `v0.16.1`, or the chart version that Rancher shows, such as `107.0.5+up0.13.5`. */
export function parseFleetVersion(source: string): FleetVersion | undefined {
  const text = source.replace(/^[^+]*\+up/, "").trim();
  const version = parse(text);
  // Every release is 0.x. Rancher's versions are 2.x, its charts' 100 and up, and development builds 0.0.
  return version?.major === 0 && version.minor > 0 ? { semver: version.version, text } : undefined;
}
