import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { serveHttp } from "./loopback.ts";

/** PutEvents, DescribeEventBus and GetSecretValue on loopback, with the faults that moto does not have. */
export async function fakeAws() {
  const aws = {
    /** `ok`, `throttle` or `hang`. */
    mode: "ok",
    busExists: true,
    /** The operations that IAM denies. */
    denied: [],
    /** How long PutEvents takes to reply, once it has taken the entries. */
    replyMs: 0,
    failsEntry: () => false,
    secret: "",
    /** Answers for the secret `destinations`. */
    destinations: { SecretString: "destinations: []" },
    secretReads: 0,
    calls: [],
    accepted: [],
  };
  const http = await serveHttp(async (request, response) => {
    const body = await json(request);
    const answer = (status, value) =>
      response.writeHead(status, { "content-type": "application/x-amz-json-1.1" }).end(JSON.stringify(value));
    const operation = request.headers["x-amz-target"].split(".")[1];
    if (aws.denied.includes(operation))
      return answer(400, { __type: "AccessDeniedException", message: request.headers.authorization });
    if (operation === "GetSecretValue") {
      if (body.SecretId === "destinations") return answer(200, aws.destinations);
      aws.secretReads++;
      return answer(200, { SecretString: aws.secret });
    }
    if (operation === "DescribeEventBus") {
      return aws.busExists
        ? answer(200, { Name: body.Name, CreationTime: 1 })
        : answer(400, { __type: "ResourceNotFoundException" });
    }
    aws.calls.push({ mode: aws.mode, entries: body.Entries });
    if (aws.mode === "hang") return;
    if (aws.mode === "throttle")
      return answer(400, { __type: "ThrottlingException", message: request.headers.authorization });
    const Entries = body.Entries.map((entry) => {
      if (aws.failsEntry(entry)) return { ErrorCode: "InternalFailure" };
      // As AWS does, a missing bus accepts the event and discards it.
      if (aws.busExists) aws.accepted.push({ slice: entry.DetailType, ...JSON.parse(entry.Detail) });
      return { EventId: "id" };
    });
    await sleep(aws.replyMs);
    return answer(200, { Entries, FailedEntryCount: Entries.filter((entry) => entry.ErrorCode).length });
  });
  return Object.assign(aws, http);
}
