import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, renameSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { THIS_MACHINE } from "../../infra/sandbox/binaries.ts";
import { scratch } from "./loopback.ts";

const VERSION = "24.0.0";

/** The package unpacks to 400 MB, so it is no dependency: one file of it is kept in the cache. */
function description(product) {
  const path = join(THIS_MACHINE.cacheFolder, `github-openapi-${VERSION}-${product}.json`);
  if (!existsSync(path)) {
    const cwd = scratch();
    const archive = execFileSync("npm", ["pack", "--silent", `@octokit/openapi@${VERSION}`], { cwd, encoding: "utf8" });
    const member = `package/generated/${product}.json`;
    const folder = join(THIS_MACHINE.cacheFolder, `unpacking-${process.pid}`);
    mkdirSync(folder, { recursive: true });
    execFileSync("tar", ["-xzf", archive.trim(), "-C", folder, "--strip-components=2", member], { cwd });
    renameSync(join(folder, `${product}.json`), path);
    rmdirSync(folder);
  }
  return JSON.parse(readFileSync(path, "utf8"));
}

/** Returns a function that gives a request's operation in GitHub's OpenAPI description, and throws if it fits none. */
export function gitHubSchema(product) {
  const { paths, components } = description(product);
  const ajv = new Ajv({ strict: false });
  return ({ method, url, json }) => {
    const [, { [method.toLowerCase()]: operation }] =
      Object.entries(paths).find(
        ([path, item]) => item[method.toLowerCase()] && new RegExp(`^${path.replace(/\{.+?\}/g, "[^/]+")}$`).test(url),
      ) ?? [];
    const schema = operation.requestBody?.content["application/json"].schema;
    const closed = { ...schema, additionalProperties: false, components };
    if (schema && !ajv.validate(closed, json)) throw new Error(`${operation.operationId}: ${ajv.errorsText()}`);
    return operation.operationId;
  };
}
