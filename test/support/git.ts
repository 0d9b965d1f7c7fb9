import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./loopback.ts";

const AUTHOR = ["-c", "user.name=test", "-c", "user.email=test@example.com"];

export const git = (dir, ...args) =>
  execFileSync("git", ["-C", dir, ...AUTHOR, ...args], { encoding: "utf8", stdio: "pipe" }).trim();

/** A repository with three commits on main. */
export function makeOrigin() {
  const dir = scratch();
  git(dir, "init", "-b", "main");
  git(dir, "config", "uploadpack.allowFilter", "true");
  const commit = (name) => {
    writeFileSync(join(dir, name), name);
    git(dir, "add", ".");
    git(dir, "commit", "-m", name);
    return git(dir, "rev-parse", "HEAD");
  };
  const clone = (...flags) => {
    const copy = scratch();
    git(copy, "clone", ...flags, `file://${dir}`, ".");
    return copy;
  };
  const [first, second, third] = ["first", "second", "third"].map(commit);
  return { dir, commit, clone, first, second, third };
}
