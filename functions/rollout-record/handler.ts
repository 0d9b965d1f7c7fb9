import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { rolloutRecord } from "./slice.ts";

export const handler: SliceHandler = handlerFor(rolloutRecord);
