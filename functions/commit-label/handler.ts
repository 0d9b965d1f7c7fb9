import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { commitLabel } from "./slice.ts";

export const handler: SliceHandler = handlerFor(commitLabel);
