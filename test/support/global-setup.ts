import { execFileSync } from "node:child_process";
import { controlPlaneBinaries } from "../../infra/sandbox/binaries.ts";

/** Tests run the built executable, and share one installation of the control plane. */
export default async function setup() {
  execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  await controlPlaneBinaries();
}
