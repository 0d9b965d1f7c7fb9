import { handlerFor, type SliceHandler } from "../lib/lambda/handler.ts";
import { namespaceAnnotation } from "./slice.ts";

export const handler: SliceHandler = handlerFor(namespaceAnnotation);
