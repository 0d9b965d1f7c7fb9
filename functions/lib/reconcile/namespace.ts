import type { Scope } from "../../../events/scope.ts";
import { Problem } from "../errors.ts";
import { isFailure } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { NAMESPACE } from "../kube/kind.ts";

/** Call it when nothing was found: a list in a mistyped namespace is empty too, and would pass for no drift. */
export async function confirmNamespace(client: KubeClient, { namespace }: Scope, signal: AbortSignal): Promise<void> {
  if (namespace === undefined) return;
  const found = await client.get(NAMESPACE, { name: namespace }, signal).catch((error: unknown) => {
    if (!isFailure(error, "denied")) throw error;
    throw new Problem(
      `found nothing in the namespace ${namespace}, and may not check that it exists; grant get on namespaces`,
    );
  });
  if (found === undefined) throw new Problem(`the namespace ${namespace} does not exist`);
}
