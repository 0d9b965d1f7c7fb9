import { createHash, createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { eksToken } from "../../functions/lib/lambda/eks.ts";
import { parseInvocation } from "../../functions/lib/lambda/invocation.ts";
import { replyFor } from "../../functions/lib/lambda/reply.ts";
import { vettedKubeConfig } from "../../functions/lib/lambda/secret-kubeconfig.ts";
import { SLICES } from "../../functions/slices.ts";
import { kubeconfigText, scratchFile } from "../support/loopback.ts";
import { SAMPLE_NAMES, sample } from "../support/samples.ts";

describe("payloads", () => {
  // The event samples are version 1 as it waits in users' queues: add to them, and never edit one to pass.
  test.each(SAMPLE_NAMES.filter((name) => !name.startsWith("notification")))("the sample %s is read whole", (name) => {
    const payload = sample(name);
    const expected = name.startsWith("event")
      ? { type: "event", detail: payload.detail }
      : { type: "backfill", request: payload };
    expect(parseInvocation(payload["detail-type"], payload)).toEqual(expected);
  });

  test("each slice has a sample", () => {
    expect(SAMPLE_NAMES).toEqual(expect.arrayContaining(SLICES.map(({ name }) => `event-${name}`)));
  });

  const event = sample("event-group-count");
  const withDetail = (detail) => ({ ...event, detail: { ...event.detail, ...detail } });
  test.each([
    [{ dryrun: true }, 'Unrecognized key: "dryrun"'],
    [{ dryRun: "true" }, "dryRun: Invalid input: expected boolean"],
    [{ name: "shop" }, "a name needs a namespace"],
    [{ namespace: "../secrets" }, "namespace: not a valid namespace name"],
    ["{dryRun: true}", "expected object"],
    [null, "expected object"],
    [withDetail({ version: 2 }), "detail.version: this release reads event version 1 only"],
    [withDetail({ scope: { namespace: "a,b" } }), "detail.scope.namespace"],
    [withDetail({ scope: undefined }), "detail.scope"],
    [{ ...event, source: "other" }, "source"],
    [sample("event-commit-label"), "its detail-type is not group-count"],
  ])("%j is refused with its cause", (payload, cause) => {
    expect(() => parseInvocation("group-count", payload)).toThrow(cause);
  });
});

test("a reply is cut to fit, with its failures and its totals whole", () => {
  const entry = (index, outcome) => ({
    scope: {},
    result: { slice: "s", kind: "K", name: `${"n".repeat(200)}${index}`, outcome, changes: [] },
  });
  const entries = [...Array.from({ length: 50_000 }, (_, index) => entry(index, "patched")), entry("z", "failed")];
  const reply = replyFor([{ slice: "s", checked: 60_000, entries }]);
  expect(JSON.stringify(reply).length).toBeLessThan(6_000_000);
  expect(reply.totals).toEqual({ checked: 60_000, drifted: 0, patched: 50_000, held: 0, failed: 1 });
  expect(reply.results[0].outcome).toBe("failed");
  expect(reply.results.length + reply.omittedResults).toBe(50_001);
});

test("an EKS token is a presigned GetCallerIdentity URL whose signature covers the cluster's name", async () => {
  const role = {
    AWS_REGION: "eu-west-1",
    AWS_ACCESS_KEY_ID: "dummy",
    AWS_SECRET_ACCESS_KEY: "dummy-secret",
    AWS_SESSION_TOKEN: "a+b/c=",
  };
  const token = await eksToken("management", role);
  expect(token).toMatch(/^k8s-aws-v1\.[\w-]+$/);
  const { host, searchParams: query } = new URL(Buffer.from(token.split(".")[1], "base64url").toString());
  expect([host, query.get("Action"), query.get("X-Amz-Security-Token")]).toEqual([
    "sts.eu-west-1.amazonaws.com",
    "GetCallerIdentity",
    "a+b/c=",
  ]);

  // Signature Version 4, worked out apart from the signer.
  const signature = query.get("X-Amz-Signature");
  query.delete("X-Amz-Signature");
  query.sort();
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  const request = ["GET", "/", query, `host:${host}\nx-k8s-aws-id:management\n`, "host;x-k8s-aws-id", sha256("")].join(
    "\n",
  );
  const scope = query.get("X-Amz-Credential").split("/").slice(1);
  const toSign = ["AWS4-HMAC-SHA256", query.get("X-Amz-Date"), scope.join("/"), sha256(request)].join("\n");
  const expected = [...scope, toSign].reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    "AWS4dummy-secret",
  );
  expect(signature).toBe(expected.toString("hex"));
});

describe("a kubeconfig in a secret", () => {
  const cluster = { server: "https://127.0.0.1:1" };
  test("with an inline token is taken", () => {
    expect(vettedKubeConfig("s", kubeconfigText({ cluster })).user.token).toBe("secret-token");
  });

  test.each([
    [{ cluster, user: { exec: { command: "sh" } } }, "would run a program"],
    [{ cluster, user: { "auth-provider": { name: "gcp", config: { "cmd-path": "sh" } } } }, "would run a program"],
    [{ cluster: { ...cluster, "insecure-skip-tls-verify": true } }, "would turn off TLS checks"],
    [{ cluster: { server: "http://127.0.0.1:1" } }, "would turn off TLS checks"],
    [{ cluster, user: { "token-file": scratchFile("from a file") } }, "refers to files"],
    [{ cluster, user: { token: "t", tokenFile: "/proc/self/environ" } }, "refers to files"],
    [{ cluster: { ...cluster, "certificate-authority": "/ca" } }, "refers to files"],
    [{ cluster, user: { "client-certificate": "/cert" } }, "refers to files"],
    [{ cluster: { ...cluster, "insecure-skip-tls-verify": "yes" } }, "would turn off TLS checks"],
    [{ cluster, user: { "client-key": "/key" } }, "refers to files"],
  ])("%j is refused", (config, cause) => {
    expect(() => vettedKubeConfig("s", kubeconfigText(config))).toThrow(cause);
  });
});
