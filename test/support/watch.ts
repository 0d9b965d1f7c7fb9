import { once } from "node:events";
import { get } from "node:https";
import { createInterface } from "node:readline";
import { FLEET_API } from "./objects.ts";

/** Gives the changes to a kind from now until the signal, without the product's client. */
export async function watchFleet(sandbox, plural, signal, apiVersion = FLEET_API) {
  const path = `/apis/${apiVersion}/${plural}`;
  const options = { ca: sandbox.ca, headers: { authorization: `Bearer ${sandbox.tokens.admin}` }, signal };
  let version = (await sandbox.admin.request("GET", `${path}?limit=1`)).metadata.resourceVersion;
  const open = async () => {
    const request = get(`${sandbox.server}${path}?watch=true&resourceVersion=${version}`, options);
    // An abort also fails the response, where it is handled.
    const [response] = await once(
      request.on("error", () => {}),
      "response",
    );
    if (response.statusCode !== 200) throw new Error(`the watch of ${plural} got ${response.statusCode}`);
    return response;
  };

  async function* events(first) {
    try {
      // The server closes a watch whose reader falls behind.
      for (let response = first; ; response = await open()) {
        for await (const line of createInterface(response)) {
          const event = JSON.parse(line);
          if (event.type === "ERROR") throw new Error(`the watch of ${plural} failed: ${event.object.message}`);
          version = event.object.metadata.resourceVersion;
          yield event;
        }
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }
  return events(await open());
}
