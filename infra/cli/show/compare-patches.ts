import { dump } from "js-yaml";
import { groupBy } from "../../../functions/lib/collections.ts";
import { isTrouble } from "../../../functions/lib/judge/finding.ts";
import { isAgentBundle } from "../../../functions/lib/judge/steps.ts";
import type { Row } from "../output/rows.ts";
import { printable, type Style, wrapped } from "../output/terminal.ts";

/** RFC 6901. */
function pointerTo(path: readonly string[]): string {
  return path.map((key) => `/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** For each Bundle with resources that stay modified, the part of fleet.yaml that would ignore those fields. */
export function comparePatchesLines(rows: readonly Row[], style: Style): string[] {
  const modified = rows
    .flatMap(({ findings }) => findings.filter(isTrouble))
    .flatMap(({ about: { bundle, resource } = {} }) =>
      bundle && !isAgentBundle(bundle) && resource?.fields?.length ? { bundle, ...resource } : [],
    );
  return [...groupBy(modified, ({ bundle }) => bundle)].flatMap(([bundle, all]) => {
    const byResource = groupBy(all, ({ apiVersion, kind, namespace, name }) =>
      [apiVersion, kind, namespace, name].join(),
    );
    const comparePatches = [...byResource.values()].map((alike) => {
      const [{ apiVersion, kind, namespace, name }] = alike;
      const paths = new Set(alike.flatMap(({ fields = [] }) => fields.map(pointerTo)));
      const operations = [...paths].map((path) => ({ op: "remove", path }));
      return { apiVersion, kind, ...(namespace && { namespace }), name, operations };
    });
    const yaml = dump({ diff: { comparePatches } }, { flowLevel: 5, lineWidth: -1 });
    return [
      "",
      ...wrapped(`To ignore the modified fields, add this to the fleet.yaml of ${bundle}:`, 0, style),
      ...yaml
        .trimEnd()
        .split("\n")
        .map((line) => `  ${printable(line)}`),
    ];
  });
}
