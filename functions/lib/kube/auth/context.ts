import { readFile } from "node:fs/promises";
import { codeOf, Problem } from "../../errors.ts";
import type { ClusterEntry, KubeContext, UserEntry } from "./kubeconfig.ts";

/** A context with its files read in, so that nothing that happens to them later can change it. */
export async function withFilesRead({ cluster, user }: KubeContext): Promise<KubeContext> {
  return {
    cluster: {
      ...cluster,
      "certificate-authority-data": await dataOf(
        cluster["certificate-authority-data"],
        cluster["certificate-authority"],
      ),
    },
    user: {
      ...user,
      token: await tokenOf(user),
      "client-certificate-data": await dataOf(user["client-certificate-data"], user["client-certificate"]),
      "client-key-data": await dataOf(user["client-key-data"], user["client-key"]),
    },
  };
}

async function dataOf(data: string, file: string): Promise<string> {
  return data || (file && (await read(file)).toString("base64"));
}

/** As in kubectl, the file wins while it holds a token. */
async function tokenOf({ token, tokenFile }: UserEntry): Promise<string> {
  if (!tokenFile) return token;
  const content = await read(tokenFile).catch((error: unknown) => {
    if (!token) throw error;
    return "";
  });
  const found = content.toString().trim() || token;
  if (!found) throw new Problem(`the token file ${tokenFile} is empty`);
  return found;
}

function read(file: string): Promise<Buffer> {
  return readFile(file).catch((error: unknown) => {
    throw new Problem(`cannot load the kubeconfig's credentials (${codeOf(error)} ${file}); check that file`);
  });
}

const ROUTE = ["server", "proxy-url", "tls-server-name", "insecure-skip-tls-verify"] as const;

/**
 * The address alone does not tell: every k3s is 127.0.0.1:6443. So the two must also share a certificate authority.
 * That survives a rotation, during which the bundle holds both the old and the new one.
 */
export function isSameCluster(before: ClusterEntry, now: ClusterEntry): boolean {
  const known = authoritiesOf(before);
  return ROUTE.every((key) => before[key] === now[key]) && authoritiesOf(now).some((one) => known.includes(one));
}

function authoritiesOf(cluster: ClusterEntry): string[] {
  const bundle = Buffer.from(cluster["certificate-authority-data"], "base64").toString().replace(/\s/g, "");
  return bundle.match(/(?<=BEGINCERTIFICATE-----)[^-]+/g) ?? [bundle];
}
