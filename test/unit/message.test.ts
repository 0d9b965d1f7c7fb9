import { expect, test } from "vitest";
import { safeJobMessage, safeMessage } from "../../functions/lib/fleet/message.ts";
import fc from "../support/fast-check.ts";

test.each([
  ['secret.v1 a/b modified {"data":{"k":"hunter2"}}', "secret.v1 a/b modified"],
  [
    'Secret "b" is invalid: data: Invalid value: "hunter2 \\" x": too long',
    'Secret "b" is invalid: data: Invalid value: (value): too long',
  ],
  ["spec.pin: Invalid value: 1234: must be less than 10", "spec.pin: Invalid value: (value): must be less than 10"],
  [
    'spec.selector: Invalid value: v1.LabelSelector{A:map[string]string{"k":"hunter2}"}}: field is immutable',
    "spec.selector: Invalid value: (value): field is immutable",
  ],
  [
    'Deployment.apps "web" is invalid: [spec.template.metadata.labels: Invalid value: map[string]string{"a":"hunter2"}: ' +
      '`selector` does not match template `labels`, spec.selector: Invalid value: {"a":"b"}: field is immutable]',
    'Deployment.apps "web" is invalid: [spec.template.metadata.labels: Invalid value: (value): ' +
      "`selector` does not match template `labels`, spec.selector: Invalid value: (value): field is immutable]",
  ],
  [
    `data[a b]: Invalid value: "a b": must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME', regex used for validation is '[-._a-zA-Z0-9]+')`,
    "data[a b]: Invalid value: (value): must consist of alphanumeric characters, '-', '_' or '.'",
  ],
  ['cannot apply {"data":{"k":"hunter2"}}: denied', "cannot apply (value): denied"],
  [`cannot apply {"a":{"b":1},"k":"hunter2${"x".repeat(5000)}"}`, "cannot apply (value)"],
  ['cut short at {"a":{"b":1},"k":"hunter2', "cut short at (value)"],
  ["cannot use map[a:x] hunter2 [y]: wrong type", "cannot use (value): wrong type"],
  [
    "literal sources []hunter2[[]: invalid literal source ]hunter2[[, expected key=value",
    "literal sources (value), expected key=value",
  ],
  ['cannot apply {"a":{},"k":"hunter2"}: secrets "db" not found', 'cannot apply (value): secrets "db" not found'],
  [
    'secret.v1 a/b modified {"a":{},"k":["hunter2"]}; deployment.apps a/web [progressing]',
    "secret.v1 a/b modified; deployment.apps a/web [progressing]",
  ],
  ["cannot unmarshal !!str `hunter2` into int", "cannot unmarshal !!str (value) into int"],
  [
    "app:\n- at '/password': 'it\\'s hunter2' does not match pattern '^a'\n- at '/pin': maximum: got 1234, want 5",
    "app: - at '/password': (value) does not match pattern (value) - at '/pin': maximum: got (value), want 5",
  ],
  ["yaml: unknown anchor 'hunter2' referenced", "yaml: unknown anchor (value) referenced"],
  ["expected string, got &value.valueUnstructured{Value:1234}", "expected string, got (value)"],
  ['strconv.ParseInt: parsing "hunter2": invalid syntax', "strconv.ParseInt: parsing (value): invalid syntax"],
  ['a tool of tomorrow dislikes "hunter2" here', "a tool of tomorrow dislikes (value) here"],
  ['password "hunter2" is invalid: too short', "password (value) is invalid: too short"],
  ['tpl function execution for "https://chat.example/hunter2": no', "tpl function execution for (value): no"],
  ["cannot be set at the same time\npatch: |\n  password: hunter2\n", "cannot be set at the same time (value)"],
  ["cannot use: password: hunter2\nuser: deploy", "cannot use: password: (value)"],
  [
    "failed to interpret rendered template as helm values: a: hunter2\nb: : c\n, error converting YAML to JSON: yaml: line 2: no",
    "failed to interpret rendered template as helm values: (value), error converting YAML to JSON: yaml: line 2: no",
  ],
  [
    "ReadString: expects n, error found in #10 byte of ...|hunter2|...",
    "ReadString: expects n, error found in #10 byte of (value)",
  ],
  ['Get "https://me:hunter2@git.example/a?token=hunter2": refused', 'Get "https://git.example/(value)": refused'],
  ["cannot clone https://deploy:hunt/er2@git.example/a: refused", "cannot clone https://git.example/(value): refused"],
  ["cannot clone https://deploy:hunt er2@git.example/a: refused", "cannot clone https://git.example/(value): refused"],
  ["cannot open app:hunter2@db/shop with password=hunter2", "cannot open (value)@db/(value) with password=(value)"],
  ["cannot read https://charts.example/hunter2, code: 401", "cannot read https://charts.example/(value), code: 401"],
  ["tried ssh://git.example/a,https://git.example/hunter2", "tried ssh://git.example/(value)"],
  [
    'failed calling webhook "a": Post "https://check.system.svc:443/validate?timeout=10s": EOF',
    'failed calling webhook "a": Post "https://check.system.svc:443/(value)": EOF',
  ],
  ["repo=hunter2@helm.fury.io chart=web", "repo=(value)@helm.fury.io chart=web"],
  ["repo=charts.example/hunter2 chart=web", "repo=charts.example/(value) chart=web"],
  ['repository "hunter2/web" not found in the registry', "repository (value) not found in the registry"],
  ['exec: "mysql -phunter2": executable file not found', "exec: (value): executable file not found"],
  ['level=info msg="updated"\nlevel=fatal msg="secrets \\"db\\" not found"\n', 'secrets "db" not found'],
  ['failed: 1/1time="2025-01-01T00:00:00Z" level=fatal msg="bad \\"a\\\\\\" hunter2\\""', "bad (value)"],
])("a message loses what it quotes: %#", (message, expected) => {
  expect(safeMessage(message)).toBe(expected);
});

test.each([
  ["https://dl.cloudsmith.io/hunter2/acme/charts/helm/charts/", "https://dl.cloudsmith.io/(value)/"],
  ["https://dl.cloudsmith.io/hunter2/acme/index.yaml", "https://dl.cloudsmith.io/(value)/index.yaml"],
  ["https://hunter2:@packagecloud.io/priv/hunter2/acme/helm", "https://packagecloud.io/(value)"],
  ["https://acme.jfrog.io:8443/artifactory/helm;key=hunter2/web-1.0.tgz", "https://acme.jfrog.io:8443/(value)"],
  ["https://git.example/hunter2.git/info/refs?service=git-upload-pack", "https://git.example/(value)/info/refs"],
  ["https://git.example?hunter2", "https://git.example"],
  ["https://git.example/me@hunter2/shop", "https://(value)"],
  ["https://me%40acme.example:hunter2%2F@git.example/shop", "https://git.example/(value)"],
  ["oci://registry.example/hunter2/web:1.0", "oci://registry.example/(value)"],
  ["oci://registry.example/hunter2/web@sha256:0a1b", "oci://registry.example/(value)"],
  ["git::ssh://git:hunter2@git.example/acme/shop?sshkey=hunter2", "git::ssh://git.example/acme/shop"],
  ["git@git.example:acme/shop?sshkey=hunter2", "git@git.example:acme/shop"],
  ["git@git.example/hunter2/shop", "git@git.example/(value)"],
  ["hunter2@helm.fury.io/acme", "(value)@helm.fury.io/(value)"],
  ["hunter2=@git.example:acme/shop", "(value)@git.example:(value)"],
  ["deploy:hunter2@git.example:hunter2/shop.git", "(value)@git.example:(value)"],
  ["deploy:hunter2@git.example", "(value)@git.example"],
  ["repo.fury.io/hunter2/acme", "repo.fury.io/(value)"],
  ["charts.example/acme?sig=hunter2", "charts.example/(value)"],
  ["10.0.0.1/hunter2/index.yaml", "10.0.0.1/(value)/index.yaml"],
  ["nexus:8081/hunter2/web:1.0", "nexus:8081/(value)"],
  ["https:/charts.example/hunter2/web", "https:/charts.example/(value)"],
  ["https%3A%2F%2Fcharts.example%2Fhunter2%2Fweb", "https://charts.example/(value)"],
  ["hunter2%2540git.example%252Fshop", "(value)@git.example/(value)"],
  ["proxy.example/hunter2/https://charts.example/hunter2", "proxy.example/(value)://charts.example/(value)"],
])("an address keeps its host and loses its token: %s", (address, expected) => {
  for (const told of [(one) => `failed to resolve URL of repo=${one} chart=web`, (one) => `no chart in ${one} today`])
    expect(safeMessage(told(address))).toBe(told(expected));
});

test.each([
  "",
  'exec: "git": executable file not found in $PATH',
  'unable to start container process: exec: "/app/start": stat /app/start: no such file or directory',
  "failed to read helm repo from https://charts.example/index.yaml, error code: 503",
  "git@git.example: Permission denied (publickey).",
  'User "deployer@shop.iam.gserviceaccount.com" cannot get resource "pods", ask ops@acme.example.',
  'Back-off pulling image "registry.example/acme/web:1.2"',
  "nginx@sha256:0a1b and registry.example/acme/web@sha512:0a1b are not signed",
  "metrics.k8s.io/v1beta1: deployment.apps/web lacks app.kubernetes.io/name in 10.0.0.0/8",
  "open clusters/prod.example.com/web/a%2Fb.yaml: no such file or directory",
  'namespaces "shop" not found',
  'secrets "db" is forbidden: User "system:serviceaccount:shop:deployer" cannot get resource "secrets" in API group "" in the namespace "shop"',
  'resource mapping not found for name: "web" namespace: "" from "": no matches for kind "Widget" in version "example.com/v1"',
  'ConfigMap "web" in namespace "shop" exists and cannot be imported into the current release: label validation error: missing key "app.kubernetes.io/managed-by": must be set to "Helm"',
  'key "meta.helm.sh/release-name" must equal "shop-web": current value is "shop-old"',
  'failed calling webhook "check.example.com": Post "https://check.system.svc:443": service "check" not found',
  "admission webhook \"policy.example.com\" denied the request:\n\nresource Pod/shop/web was blocked due to the following policies\n\nlabels:\n  team: 'validation error: a team is required'",
  'spec.containers[0].volumeMounts[1].name: Not found: "data"',
  'Apply failed with 1 conflict: conflict with "kubectl-edit" using apps/v1: .spec.containers[name="web"].image',
  'web/templates/a.yaml:7:55\n  executing "web/templates/a.yaml" at <.Values.db.port>:\n    nil pointer evaluating interface {}.port',
  'parse error at (web/templates/a.yaml:6): function "toYml" not defined',
  "values don't meet the specifications of the schema(s) in the following chart(s):\nweb:\n- replicas: Invalid type. Expected: integer, given: string",
  "yaml: line 3: did not find expected ',' or ']'",
  "accumulation err='accumulating resources from 'db.yaml': no such file or directory': must build at directory",
  "no matches for Id Secret.v1.[noGrp]/smtp.[noNs]",
  "NotReady(1) [Cluster shop/a: dependent bundle(s) are not ready: [db cache]]; deployment.apps shop/web [progressing]",
  "resource Job/shop/migrate not ready. status: Failed\ncontext deadline exceeded",
  'Back-off pulling image "registry.example/web:1.2@sha256:0a1b"',
  "git@git.example:acme/shop: dial tcp [::1]:22: connect: connection refused",
  "ssh: unable to authenticate, attempted methods [none publickey], no supported methods remain",
])("a message keeps its names, paths and causes: %#", (message) => {
  expect(safeMessage(message)).toBe(message.replace(/\s+/g, " "));
});

const noise = fc.string({ unit: fc.constantFrom(..."\"'`{}[]\\\n :,/@?#=a1"), maxLength: 6 });
const secret = fc.tuple(noise, noise).map(([before, after]) => `${before}hunter2${after}`);
/** How Go prints a string: with %q, inside %#v and JSON, or as it is between two marks. */
const quotation = fc.oneof(
  secret.map((text) => JSON.stringify(text)),
  secret.map((text) => `v1.Spec{Env:[]string{${JSON.stringify(text)}}}`),
  secret.map((text) => JSON.stringify([{ [text]: text }])),
  secret.chain((text) => fc.constantFrom(`'${text}'`, `\`${text}\``, `[${text}]`, `map[a:${text}]`, `&{${text}}`)),
);

test("no quotation survives in words that are not known, whatever marks it holds", () => {
  fc.assert(
    fc.property(quotation, (quoted) => {
      expect(safeMessage(`cannot handle ${quoted}: too odd`)).toMatch(/^cannot handle (?!.*hunter2)/);
    }),
    { numRuns: 5000 },
  );
});

test("no value survives after one that holds marks of its own", () => {
  const next = fc.oneof(
    quotation,
    secret.map((text) => `invalid literal source ${text}, expected key=value`),
    secret.map((text) => `range can't iterate over ${text}`),
    secret.map((text) => `these:\npassword: ${text.replaceAll("\n", "")}`),
  );
  fc.assert(
    fc.property(quotation, next, (first, second) => {
      expect(safeMessage(`cannot handle ${first}: ${second}`)).toMatch(/^cannot handle (?!.*hunter2)/);
    }),
    { numRuns: 20_000 },
  );
});

test("no password survives in an address", () => {
  fc.assert(
    fc.property(noise, noise, fc.constantFrom("", '"'), (before, after, mark) => {
      const password = `p${before}hunter2${after}`.replaceAll("\n", "");
      const address = `https://deploy:${password}@git.example/shop`;
      expect(safeMessage(`Get ${mark ? JSON.stringify(address) : address}: refused`)).not.toContain("hunter2");
    }),
    { numRuns: 5000 },
  );
});

test("no token survives at any place in an address", () => {
  const padding = fc.string({ unit: fc.constantFrom(..."aZ09-_.~+=%:@/,;!$&*()"), maxLength: 6 });
  const token = fc.tuple(padding, padding).map(([before, after]) => `${before}hunter2${after}`);
  const place = fc.constantFrom("T@host.example/a", "host.example/T/a", "host.example/a/T", "host.example/a?b=T");
  const scheme = fc.constantFrom("", "https://", "oci://");
  const form = fc.constantFrom(String, JSON.stringify, encodeURIComponent);
  fc.assert(
    fc.property(token, place, scheme, form, (token, place, scheme, form) => {
      const rest = place.replace("T", () => token);
      // What comes before that is a scheme.
      fc.pre(!rest.includes("://"));
      const address = form(scheme + rest);
      expect(safeMessage(`Get ${address}: refused`)).not.toContain("hunter2");
    }),
    { numRuns: 5000 },
  );
});

const UNREADABLE = "failed to process bundle: reading fleet.yaml:";

test.each([
  [
    `apps/web: ${UNREADABLE} yaml: line 2: did not find expected key\ndb: failed to open file "db/a.yaml": no such file\n` +
      "shop-big: etcdserver: request is too large",
    `apps/web: ${UNREADABLE} yaml: line 2: did not find expected key; db: failed to open file "db/a.yaml": no such file; ` +
      "shop-big: etcdserver: request is too large",
  ],
  [
    `b: ${UNREADABLE} cannot unmarshal \`hunter2\` into int\na: ${UNREADABLE} cannot unmarshal \`hunter2\` into bool`,
    `a: ${UNREADABLE} cannot unmarshal (value) into bool; b: ${UNREADABLE} cannot unmarshal (value) into int`,
  ],
  [
    `a: ${UNREADABLE} bad values\npassword: hunter2 and more words\nb: failed to process bundle: Get "https://me:hunter2@h.example/x": EOF`,
    `a: ${UNREADABLE} bad values (value); b: failed to process bundle: Get "https://h.example/(value)": EOF`,
  ],
  [`a: ${UNREADABLE} bad values\napp.example/token: hunter2 is my password`, `a: ${UNREADABLE} bad values (value)`],
])("a Job's message keeps the error of each path, and none of their values: %#", (message, expected) => {
  expect(safeJobMessage(message)).toBe(expected);
});

test("no quotation survives in any of a Job's errors", () => {
  fc.assert(
    fc.property(quotation, quotation, (first, second) => {
      const line = safeJobMessage(`a: ${UNREADABLE} bad ${first}: odd\nb: ${UNREADABLE} bad ${second}: odd`);
      expect(line).toMatch(/^(?!.*hunter2)a: failed .*; b: failed /);
    }),
    { numRuns: 2000 },
  );
});

test("a long message keeps its start and its cause", () => {
  const dump = `core.Pod{${'Name:"hunter2", '.repeat(100_000)}}`;
  expect(safeMessage(`spec: Invalid value: ${dump}: field is immutable`)).toBe(
    "spec: Invalid value: (value): field is immutable",
  );
  const line = safeMessage(`cannot install: ${"one more step: ".repeat(500)}field is immutable`);
  expect(line).toMatch(/^cannot install: .{200,300} \.\.\. .{200,300}field is immutable$/);
});

// In quadratic time, any one of these would take many minutes.
test.each([
  ..."\"'`{[\n.@?a",
  '"a" ',
  "'a' ",
  "[a] ",
  '[[a] "',
  "[[a] '",
  "a://",
  "a:// ",
  "://a:b ",
  "a.bc/",
  "a.bc,",
  "a:1",
  "%25",
  "interface {}",
  "invalid literal source ",
])("a megabyte of %j is read in one pass", (unit) => {
  for (const start of ["https://", "a@b/", "/"])
    expect(safeMessage(`${start}${unit.repeat(2 ** 20 / unit.length)}:x`).length).toBeLessThan(610);
});
