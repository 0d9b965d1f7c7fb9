import { cpSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import getPort from "get-port";
import { THIS_MACHINE } from "../../infra/sandbox/binaries.ts";
import { condaPrograms } from "../../infra/sandbox/conda.ts";
import { Program } from "../../infra/sandbox/program.ts";
import { succeed } from "./cli.ts";
import { scratch } from "./loopback.ts";

const OWNER = "acme";
const PASSWORD = "not-a-secret";

function settings(folder, port) {
  return `RUN_USER = ${userInfo().username}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = ${folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
`;
}

/** A real Gitea on loopback. Its one user owns public repositories, and `token` has only the scope that we ask for. */
export async function startGitea() {
  const bin = await condaPrograms(["gitea=1.25.5"], THIS_MACHINE);
  const [folder, port] = [scratch(), await getPort({ host: "127.0.0.1" })];
  const url = `http://127.0.0.1:${port}`;
  const config = join(folder, "app.ini");
  writeFileSync(config, settings(folder, port));
  const env = { PATH: `${bin}:${process.env.PATH}`, HOME: folder, USER: userInfo().username };
  const gitea = (...args) => succeed(join(bin, "gitea"), ["--config", config, ...args], { env });

  await gitea("migrate");
  const account = ["--username", OWNER, "--password", PASSWORD, "--email", "acme@example.com"];
  await gitea("admin", "user", "create", ...account, "--must-change-password=false");
  const server = new Program(join(bin, "gitea"), ["--config", config, "web"], env);
  await server.ready(async () => (await fetch(`${url}/api/v1/version`)).ok);

  const api = async (path, body) => {
    const headers = { authorization: `Basic ${btoa(`${OWNER}:${PASSWORD}`)}`, "content-type": "application/json" };
    const response = await fetch(`${url}/api/v1${path}`, {
      method: body ? "POST" : "GET",
      headers,
      body: body && JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return response.json();
  };
  const tokenWith = async (scope) => (await api(`/users/${OWNER}/tokens`, { name: scope, scopes: [scope] })).sha1;
  const token = await tokenWith("write:repository");

  return {
    url,
    token,
    tokenWith,
    /** Its entry for the file of destinations. */
    destination: { name: "gitea", type: "gitea", token, repositories: [`${url}/${OWNER}/*`] },
    /** An empty repository, whose branch is `master`. */
    async createRepository(name) {
      await api("/user/repos", { name, default_branch: "master" });
      const cwd = scratch();
      const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
      const git = (...args) => succeed("git", [...identity, ...args], { cwd, env });
      await git("init", "--quiet", "--initial-branch=master");
      return {
        url: `${url}/${OWNER}/${name}.git`,
        /** Commits these files and pushes them. Returns the commit. */
        async push(files) {
          cpSync(scratch(files), cwd, { recursive: true });
          await git("add", "--all");
          await git("commit", "--quiet", "--allow-empty", "--message", "Change");
          await git("push", "--quiet", `http://${OWNER}:${PASSWORD}@127.0.0.1:${port}/${OWNER}/${name}.git`, "master");
          return (await git("rev-parse", "HEAD")).trim();
        },
        /** Every status that was posted on a commit, oldest first. */
        async statuses(sha) {
          const all = await api(`/repos/${OWNER}/${name}/statuses/${sha}`);
          return all
            .sort((a, b) => a.id - b.id)
            .map(({ status, context, description }) => ({ state: status, context, description }));
        },
        /** What the commit's page shows. */
        state: async (sha) => (await api(`/repos/${OWNER}/${name}/commits/${sha}/status`)).state,
      };
    },
    stop: () => server.stop(),
  };
}
