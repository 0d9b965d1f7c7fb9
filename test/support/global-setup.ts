import { execFileSync } from "node:child_process";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";
import { scratch } from "./loopback.ts";

/** Tests run the built executable, and share one installation of the control plane. */
export default async function setup() {
  // Vitest kills a worker that takes half a second to end, so this process removes the folders that workers leave.
  process.env.TMPDIR = scratch();
  execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  await controlPlaneBinaries();
}
