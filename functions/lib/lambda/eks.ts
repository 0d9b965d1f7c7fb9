import { partition } from "@aws-sdk/core/client";
import { Hash } from "@smithy/hash-node";
import { SignatureV4 } from "@smithy/signature-v4";
import * as z from "zod";
import { parseOrRefuse } from "../errors.ts";
import { clusterSchema, type KubeconfigSource, userSchema } from "../kube/auth/kubeconfig.ts";
import type { EksCluster } from "./environment.ts";

const KEEP_TOKEN_MS = 10 * 60_000;

/** Lambda puts the role's credentials here. */
const roleSchema = z.object({
  AWS_REGION: z.string(),
  AWS_ACCESS_KEY_ID: z.string(),
  AWS_SECRET_ACCESS_KEY: z.string(),
  AWS_SESSION_TOKEN: z.string().optional(),
});

/** A presigned STS GetCallerIdentity URL, which EKS honours for 15 minutes. Signing needs no network. */
export async function eksToken(clusterName: string, variables: NodeJS.ProcessEnv): Promise<string> {
  const role = parseOrRefuse(roleSchema, variables, "the function has no AWS credentials");
  const signer = new SignatureV4({
    service: "sts",
    region: role.AWS_REGION,
    sha256: Hash.bind(null, "sha256"),
    credentials: {
      accessKeyId: role.AWS_ACCESS_KEY_ID,
      secretAccessKey: role.AWS_SECRET_ACCESS_KEY,
      sessionToken: role.AWS_SESSION_TOKEN,
    },
  });
  const hostname = `sts.${role.AWS_REGION}.${partition(role.AWS_REGION).dnsSuffix}`;
  const { query } = await signer.presign(
    {
      method: "GET",
      protocol: "https:",
      hostname,
      path: "/",
      query: { Action: "GetCallerIdentity", Version: "2011-06-15" },
      headers: { host: hostname, "x-k8s-aws-id": clusterName },
    },
    { expiresIn: 60 },
  );
  const url = `https://${hostname}/?${new URLSearchParams(query as Record<string, string>)}`;
  return `k8s-aws-v1.${Buffer.from(url).toString("base64url")}`;
}

export function eksKubeConfig({ name, endpoint, caData }: EksCluster): KubeconfigSource {
  const cluster = clusterSchema.parse({ server: endpoint, "certificate-authority-data": caData });
  return {
    keepMs: KEEP_TOKEN_MS,
    read: async () => ({ cluster, user: userSchema.parse({ token: await eksToken(name, process.env) }) }),
  };
}
