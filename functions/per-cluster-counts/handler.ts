import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { perClusterCounts } from "./slice.ts";

export const handler: SliceHandler = handlerFor(perClusterCounts);
