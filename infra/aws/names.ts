import { Problem } from "../../functions/lib/errors.ts";
import type { JsonObject } from "../../functions/lib/json.ts";
import { SLICES } from "../../functions/slices.ts";

/** For a function and for a rule. The stack's other names have room to spare. */
const MAX_NAME_LENGTH = 64;

/** The name that the framework gives a slice's function. Its scheduled rule has the same. */
export function functionName(stackName: string, slice: string): string {
  return `${stackName}-${slice}`;
}

export function stackNameOf(service: string, stage: string): string {
  const stackName = `${service}-${stage}`;
  const excess = Math.max(...SLICES.map(({ name }) => functionName(stackName, name).length)) - MAX_NAME_LENGTH;
  if (excess > 0) {
    throw new Problem(
      `the stage's name may have ${stage.length - excess} characters, not ${stage.length}: it is part of each function's name, which AWS limits to ${MAX_NAME_LENGTH}`,
    );
  }
  return stackName;
}

/** For example, `GroupCountRole`. */
export function logicalId(slice: string, suffix: string): string {
  return slice.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase()) + suffix;
}

/** In the stack's own partition, region and account. */
export function arn(service: string, resource: string): JsonObject {
  const place = [{ Ref: "AWS::Partition" }, service, { Ref: "AWS::Region" }, { Ref: "AWS::AccountId" }];
  return { "Fn::Join": [":", ["arn", ...place, resource]] };
}

export function attribute(resource: string, name: string): JsonObject {
  return { "Fn::GetAtt": [resource, name] };
}
