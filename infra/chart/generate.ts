import { writeFile } from "node:fs/promises";
import { SLICES } from "../../functions/slices.ts";
import { slicesYaml } from "./rights.ts";

await writeFile(new URL("slices.yaml", import.meta.url), slicesYaml(SLICES));
