import { labels } from "../kube/fields.ts";
import { duration } from "./times.ts";

export const MAY_BE_OFFLINE = "fleet-status/may-be-offline";
export const MAY_TARGET_NOTHING = "fleet-status/may-target-nothing";

/** The annotations with which an operator marks a state as expected. */
export const planAnnotations = labels.transform((annotations) => ({
  /** Zero when the annotation is not a duration. */
  offlineMs: MAY_BE_OFFLINE in annotations ? duration.parse(annotations[MAY_BE_OFFLINE]?.trim()) : undefined,
  mayTargetNothing: annotations[MAY_TARGET_NOTHING] === "true",
}));
