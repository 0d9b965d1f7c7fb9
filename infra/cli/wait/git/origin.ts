import { resolve } from "node:path";
import { parseRepository, pathBehindProxy, type Repository } from "../../../../functions/lib/fleet/repository.ts";
import { type Git, outputOf } from "./git.ts";

/** `insteadOf` may spell out a short form such as `gh:acme/shop`, or lead a real address to a cache that Fleet does not use. */
export async function originAddress(git: Git): Promise<string | undefined> {
  const [written] = (await outputOf(git(["config", "--get-all", "remote.origin.url"])))?.split("\n") ?? [];
  if (!written || parseRepository(written)?.hostname.includes(".")) return written;
  return outputOf(git(["remote", "get-url", "origin"]));
}

/** The repository at a clone's origin, with what its address leaves open and the CI job knows. */
export function originOf(address: string, top: string): Repository | undefined {
  const { CODEBUILD_SOURCE_REPO_URL = "", CI_SERVER_URL } = process.env;
  const origin = parseRepository(address.includes(":") ? address : resolve(top, address));
  if (!origin) return undefined;
  const source = parseRepository(CODEBUILD_SOURCE_REPO_URL);
  if (source && source.path === pathBehindProxy(origin)) return source;
  // GitLab's address alone is no repository's, so it is read with a stand-in for one.
  const server = CI_SERVER_URL ? parseRepository(`${CI_SERVER_URL}/-`) : undefined;
  return server?.hostname === origin.hostname ? { ...origin, root: server.path.slice(0, -1) } : origin;
}
