import satisfies from "semver/functions/satisfies.js";
import valid from "semver/functions/valid.js";

export function bareVersion(version: string): string {
  return version.replace(/^v/, "");
}

/** One version, and not a range. */
export function isExactVersion(version: string): boolean {
  return valid(version) !== null;
}

/** A version without build metadata, such as `105.1.0`, stands for one that has it, such as `105.1.0+up61.3.2`. */
export function isSameVersion(a: string, b: string): boolean {
  const [[coreA, buildA], [coreB, buildB]] = [bareVersion(a).split("+"), bareVersion(b).split("+")];
  return coreA === coreB && (buildA === buildB || !buildA || !buildB);
}

/** Helm also joins the parts of a range with commas. */
export function isInRange(version: string, range: string): boolean {
  return satisfies(version, range.replaceAll(",", " "));
}
