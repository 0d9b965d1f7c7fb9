import { stageFrom } from "../lib/lambda/environment.ts";
import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { reconcile } from "./reconcile.ts";
import { secretDestinations } from "./secret.ts";
import { notify } from "./slice.ts";

const configuration = secretDestinations(stageFrom(process.env).notifySecret);

export const handler: SliceHandler = handlerFor({ ...notify, reconcile: (job) => reconcile(job, configuration) });
