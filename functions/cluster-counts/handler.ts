import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { clusterCounts } from "./slice.ts";

export const handler: SliceHandler = handlerFor(clusterCounts);
