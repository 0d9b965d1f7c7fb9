import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { cli } from "../support/cli.ts";
import { kubeconfigText, scratchFile, serveHttp } from "../support/loopback.ts";

const nowhere = scratchFile(kubeconfigText({ cluster: { server: "https://user:secret-token@127.0.0.1:1" } }));
const website = await serveHttp((_, response) => response.end("<html>secret-token</html>"));
const using = (text) => ["--kubeconfig", scratchFile(text)];

test("--version prints the package's", async () => {
  expect(await cli(["--version"])).toEqual({ code: 0, stdout: `${manifest.version}\n`, stderr: "" });
});

test.each([
  [["chekc"], "Did you mean check?"],
  [["backfill", "--dryrun"], "Did you mean --dry-run?"],
  [["backfill", "fleet-default"], "too many arguments"],
  [["run", "--slice", "group"], "The slices are group-count, per-cluster-counts, commit-label, namespace-annotation"],
  [["check", "-o", "yaml"], "Allowed choices are json"],
  [["backfill", "-n", ""], "not a valid namespace name"],
  [["backfill", "-n", "a,b=c"], "not a valid namespace name"],
  ...[["check"], ["backfill"], ["run"], ["forward", "--bus", "b"]].flatMap((command) => [
    [[...command, "-n", "a", "-n", "b"], "Give -n once"],
    [["-n", "a", ...command, "--namespace=b"], "Give -n once"],
    [[...command, "-A", "-n", "a"], "'-A, --all-namespaces' cannot be used with"],
  ]),
  [["-n", "a", "chekc"], "Did you mean check?"],
  [["-n", "a", "--dryrun", "backfill"], "Did you mean --dry-run?"],
  [["--dry-run", "check"], "unknown option '--dry-run'"],
  [["-A", "-n"], "argument missing"],
  [["completion", "csh"], "Allowed choices are bash, zsh, fish"],
  [["run", "--listen", "8080"], "Give HOST:PORT"],
  [["run", "--sweep-interval", "60"], "such as 90s, 15m or 1h"],
  [["run", "--capi-selector", "a in b"], "write a label selector such as"],
  [["run", "--fleet-version", "latest"], "write one such as 0.16.1"],
  [["forward"], "required option '--bus <name>'"],
  [["show", "fleet-default/web"], "the namespace with -n"],
  [["check"], "no kubeconfig found; pass --kubeconfig or set KUBECONFIG"],
  [["check", "--kubeconfig", "missing"], "cannot read the kubeconfig missing (ENOENT)"],
  [["check", ...using("users:\n- token: secret-token\n a: [")], "invalid YAML near line 3"],
  [["check", ...using("")], "has no current context; it defines none"],
  [["check", ...using("secret-token")], "expected object"],
  [["check", ...using(kubeconfigText({ cluster: {} }))], 'context "test" has no https:// server'],
  [["check", "--kubeconfig", nowhere, "--context", "prod"], 'has no context "prod"; pass --context with one of: test'],
  [
    [
      "check",
      ...using(kubeconfigText({ cluster: { server: "https://127.0.0.1:1", "certificate-authority": "/missing.crt" } })),
    ],
    "ENOENT /missing.crt",
  ],
  [["check", ...using(kubeconfigText({ cluster: { server: website.url } }))], "the answer is not JSON"],
  ...[["check"], ["backfill"], ["run"], ["forward", "--bus", "b"], ["show", "web"]].map((command) => [
    [...command, "--kubeconfig", nowhere],
    "cannot reach the API server at https://127.0.0.1:1 (ECONNREFUSED); check",
  ]),
])("%j exits 2 with its cause, and no stack or credential", async (args, message) => {
  const { code, stdout, stderr } = await cli(args);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toContain(message);
  expect(stderr.match(/^error: /gm)).toHaveLength(1);
  expect(stderr).not.toMatch(/secret-token|\n\s+at /);
});
