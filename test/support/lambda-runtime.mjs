// Plays Lambda for one function: loads its handler once, and invokes it for each message from the parent.
const { handler } = await import(process.argv[2]);

process.on("message", ({ id, payload, timeoutMs }) => {
  const deadline = Date.now() + timeoutMs;
  const context = {
    functionName: "function",
    awsRequestId: `request-${id}`,
    getRemainingTimeInMillis: () => deadline - Date.now(),
  };
  handler(payload, context).then(
    (reply) => process.send({ id, reply }),
    (error) => process.send({ id, error: error.message }),
  );
});
process.on("disconnect", () => process.exit());
