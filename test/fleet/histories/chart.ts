// A history's application: a Helm chart, written from a description of its content.
//
//   id        Such as `A+C`: the version, and the features that later commits only added. Fleet sees no drift in what
//             was added, so a cluster that keeps a feature after a revert looks sound to it.
//   fault     One of FAULTS, on the cluster `on`, or else on all.
//   slow      `pods` or `hook`, which then take `seconds`.
//   helm      The options in fleet.yaml. So is `diff`, and `options` replaces any of its keys.

import { dump } from "js-yaml";

export const FAULTS = ["job", "render", "syntax", "refused", "hook", "crash"];
export const GREETING = "hello";

const ID_FILE = "content-id";

export const breaksOn = ({ fault, on }, cluster) => fault !== undefined && (on ?? cluster) === cluster;

/** The content that a ConfigMap's data or a container's variables belong to. */
export function idOf({ VERSION, ...others }) {
  const features = Object.keys(others).flatMap((name) => /^FEATURE_(.*)/.exec(name)?.[1] ?? []);
  return [VERSION, ...features.sort()].join("+");
}

export const idInBundle = ({ spec }) => spec.resources?.find(({ name }) => name.endsWith(ID_FILE))?.content;

export function filesOf({ id, fault, on, slow, seconds, helm, diff, options: more }, namespace) {
  const [VERSION, ...features] = id.split("+");
  const settings = { VERSION, ...Object.fromEntries(features.map((name) => [`FEATURE_${name}`, "on"])) };
  const env = Object.entries(settings).map(([name, value]) => ({ name, value }));
  const crashing = [...env, { name: "CRASH", value: "yes" }];
  const time = (part) => (slow === part ? { seconds: String(seconds) } : {});
  const onVictims = (broken, sound = "") =>
    on ? `{{ if eq .Values.cluster "${on}" }}\n${broken}\n{{ else }}\n${sound}\n{{ end }}\n` : broken;

  const templates = {
    settings: configMap("settings", settings),
    banner: configMap("banner", { greeting: GREETING }),
    web: deployment(env, time("pods")),
    ...(slow === "hook" && { hook: hook(env, time("hook")) }),
    ...(fault === "render" && { broken: onVictims('{{ fail "a value is missing" }}') }),
    ...(fault === "syntax" && { broken: onVictims("kind: [ConfigMap") }),
    ...(fault === "refused" && { broken: onVictims(invalidCronJob(env)) }),
    ...(fault === "hook" && { hook: onVictims(hook(crashing), hook(env)) }),
    ...(fault === "crash" && { web: onVictims(deployment(crashing, {}, 10), deployment(env)) }),
  };
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Fleet fills this in
  const options = { defaultNamespace: namespace, diff, helm: { ...helm, values: { cluster: "${ .ClusterName }" } } };
  return {
    "app/fleet.yaml": fault === "job" ? "helm: [\n" : JSON.stringify({ ...options, ...more }),
    "app/Chart.yaml": JSON.stringify({ apiVersion: "v2", name: "shop", version: "1.0.0" }),
    [`app/${ID_FILE}`]: id,
    ...Object.fromEntries(Object.entries(templates).map(([name, text]) => [`app/templates/${name}.yaml`, text])),
  };
}

const manifest = (apiVersion, kind, metadata, body) => dump({ apiVersion, kind, metadata, ...body });
const configMap = (name, data) => manifest("v1", "ConfigMap", { name }, { data });
const containers = (env) => [{ name: "main", image: "shop", env }];
const jobSpec = (env) => ({ template: { spec: { restartPolicy: "Never", containers: containers(env) } } });

/** It leaves `replicas` to whoever scales it. */
function deployment(env, annotations, progressDeadlineSeconds) {
  const labels = { app: "web" };
  const template = { metadata: { labels }, spec: { containers: containers(env) } };
  const spec = {
    selector: { matchLabels: labels },
    template,
    ...(progressDeadlineSeconds && { progressDeadlineSeconds }),
  };
  return manifest("apps/v1", "Deployment", { name: "web", annotations }, { spec });
}

function hook(env, time) {
  const annotations = { "helm.sh/hook": "post-install,post-upgrade", ...time };
  return manifest("batch/v1", "Job", { name: "smoke", annotations }, { spec: jobSpec(env) });
}

/** Helm applies this kind last, so the rest of the content is in place when the server refuses it. */
function invalidCronJob(env) {
  const spec = { schedule: "never", jobTemplate: { spec: jobSpec(env) } };
  return manifest("batch/v1", "CronJob", { name: "report" }, { spec });
}
