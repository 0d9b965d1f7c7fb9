import { spawn } from "node:child_process";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { ISOLATED_ENV, succeed } from "../../support/cli.ts";
import { serveHttp } from "../../support/loopback.ts";

/** A git server on loopback. Its repositories have the one branch `main`. */
export async function startOrigin(folder) {
  const { url } = await serveHttp((request, response) => {
    const [, name, service] = /^\/team\/([\w-]+\.git)\/(info\/refs|git-upload-pack)/.exec(request.url) ?? [];
    if (!name) return response.writeHead(404).end();
    const advertises = service === "info/refs";
    const args = ["upload-pack", "--stateless-rpc", ...(advertises ? ["--advertise-refs"] : []), join(folder, name)];
    const { stdin, stdout } = spawn("git", args, { env: ISOLATED_ENV, stdio: ["pipe", "pipe", "ignore"] });
    response.setHeader("content-type", `application/x-git-upload-pack-${advertises ? "advertisement" : "result"}`);
    if (advertises) response.write("001e# service=git-upload-pack\n0000");
    request.pipe(stdin).on("error", () => response.destroy());
    stdout.pipe(response);
  });

  async function createRepository(name) {
    const path = join(folder, `${name}.git`);
    await succeed("git", ["init", "--bare", "--template=", "-b", "main", path]);
    const data = (text) => `data ${Buffer.byteLength(text)}\n${text}`;
    let tip;
    return {
      url: `${url}/team/${name}.git`,
      /** The server takes no push, so a clone pushes here. */
      path,
      /** Pushes a commit of exactly these files, and returns its hash. */
      async push(message, files) {
        const commands = [
          "commit refs/heads/main",
          "mark :1",
          "committer ci <ci@example.com> now",
          data(message),
          ...(tip ? [`from ${tip}`] : []),
          "deleteall",
          ...Object.entries(files).flatMap(([file, text]) => [`M 644 inline ${file}`, data(text)]),
          "",
          "get-mark :1",
        ];
        const input = `${commands.join("\n")}\n`;
        tip = (await succeed("git", ["-C", path, "fast-import", "--quiet", "--date-format=now"], { input })).trim();
        return tip;
      },
      remove: () => rm(path, { recursive: true }),
    };
  }
  return { url, createRepository };
}
