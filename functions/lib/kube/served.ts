import * as z from "zod";
import { isFailure } from "./api-error.ts";

// The lists are required: some other JSON must not pass for a server that serves nothing.
export const versionSchema = z.object({ version: z.string() });
export const resourcesSchema = z.object({ resources: z.array(z.object({ name: z.string() })) });
const groupsSchema = z.object({ groups: z.array(z.object({ name: z.string(), versions: z.array(versionSchema) })) });

const GROUP_PATH = /^\/apis\/([^/?]+)(?:\/([^/?]+))?(?:\/namespaces\/[^/?]+(?=\/))?(?:\/([^/?]+))?/;

/**
 * Whether the server's own lists lack the group, version or resource in a path. For these the API server answers a
 * plain "404 page not found", as any proxy written in Go does, so that answer alone proves nothing.
 */
export async function isUnserved(path: string, read: (path: string) => Promise<unknown>): Promise<boolean> {
  const [, group, version, plural] = GROUP_PATH.exec(path) ?? [];
  if (!group) return false;

  const groups = groupsSchema.safeParse(await read("/apis").catch(unlessGone)).data?.groups;
  if (!groups) return false;
  const versions = groups.find(({ name }) => name === group)?.versions;
  if (!versions || (version && !versions.some((served) => served.version === version))) return true;
  if (!plural) return false;

  const resources = resourcesSchema.safeParse(await read(`/apis/${group}/${version}`)).data?.resources;
  return resources?.every(({ name }) => name !== plural) ?? false;
}

/** Swallows a 404. Every API server serves `/apis`, so a 404 for it is a proxy's, and proves nothing missing. */
function unlessGone(error: unknown): void {
  if (!isFailure(error, "gone")) throw error;
}
