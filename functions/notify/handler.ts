import { stageFrom } from "../lib/lambda/environment.ts";
import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { secretDestinations } from "./secret.ts";
import { NOTIFY, notifySlice } from "./slice.ts";

const { notifySecret } = stageFrom(process.env);

export const handler: SliceHandler = handlerFor(notifySecret ? notifySlice(secretDestinations(notifySecret)) : NOTIFY);
