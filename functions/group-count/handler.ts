import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { groupCount } from "./slice.ts";

export const handler: SliceHandler = handlerFor(groupCount);
