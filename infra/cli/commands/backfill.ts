import type { OutputFlags, SliceFlags } from "../flags.ts";
import { passOverCluster, present } from "./once.ts";

export async function backfillOnce(flags: SliceFlags & OutputFlags & { readonly dryRun?: boolean }): Promise<void> {
  const wrote = !flags.dryRun;
  present(await passOverCluster(flags, wrote), { output: flags.output, wrote });
}
