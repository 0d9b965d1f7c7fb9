export interface FleetVersion {
  readonly major: number;
  readonly minor: number;
  readonly patch: number;
  readonly prerelease: boolean;
  readonly text: string;
}

/** Reads a release as Fleet tags its images, such as `v0.16.1` or `0.16.2-rc.1`. */
export function parseFleetVersion(text: string): FleetVersion | undefined {
  const match = /^v?(\d+)\.(\d+)\.(\d+)(-[\w.-]+)?(?:\+[\w.-]+)?$/.exec(text);
  if (!match) return undefined;
  return { major: Number(match[1]), minor: Number(match[2]), patch: Number(match[3]), prerelease: !!match[4], text };
}
