// The baseline: the same API calls with nothing around them.
//   bare.mjs list KUBECONFIG                   pages through Fleet's kinds
//   bare.mjs read KUBECONFIG WORKSPACE REPO    reads one repo with its Jobs, Bundles, deployments and Clusters
//   bare.mjs cached KUBECONFIG WORKSPACE REPO  the same from the API server's cache, which proves nothing
//   bare.mjs watch KUBECONFIG                  watches Fleet's kinds, and throws the events away
//   bare.mjs react KUBECONFIG WORKSPACE REPO   on each change to a deployment: GET, LIST, PATCH
//   bare.mjs patch KUBECONFIG WORKSPACE REPO   the same with the PATCH alone, unlocked: nothing can be quicker
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { createGunzip } from "node:zlib";

const [mode, kubeconfig, workspace, repo] = process.argv.slice(2);
const { clusters, users } = JSON.parse(readFileSync(kubeconfig, "utf8"));
const { server, "certificate-authority-data": ca } = clusters[0].cluster;
const agent = new Agent({ keepAlive: true, ca: atob(ca) });
const headers = {
  authorization: `Bearer ${users[0].user.token}`,
  "accept-encoding": "gzip",
  "content-type": "application/merge-patch+json",
};
const FLEET = "/apis/fleet.cattle.io/v1alpha1";

async function open(path, body) {
  const outgoing = request(server + path, { agent, headers, method: body ? "PATCH" : "GET" }).end(
    body && JSON.stringify(body),
  );
  const [response] = await once(outgoing, "response");
  if (response.statusCode !== 200) throw new Error(`${path}: ${response.statusCode}`);
  return response.headers["content-encoding"] ? response.pipe(createGunzip({ chunkSize: 65_536 })) : response;
}
const call = async (path, body) => json(await open(path, body));

const kinds = ["clustergroups", "clusters", "gitrepos", "helmops", "bundledeployments", "bundles"].map(
  (kind) => `${FLEET}/${kind}`,
);

const deployments = `${FLEET}/bundledeployments?labelSelector=fleet.cattle.io/bundle-namespace=${workspace},fleet.cattle.io/repo-name=${repo}`;
const target = `${FLEET}/namespaces/${workspace}/gitrepos/${repo}`;

async function pageThrough(query) {
  let token = "";
  do token = (await call(`${query}&limit=500&continue=${token}`)).metadata.continue;
  while (token);
}

if (mode === "watch") {
  for (const path of kinds) {
    const { resourceVersion } = (await call(`${path}?limit=1`)).metadata;
    const events = await open(`${path}?watch=true&timeoutSeconds=7200&resourceVersion=${resourceVersion}`);
    // A baseline that stopped watching would be too cheap.
    events.resume().on("end", () => process.exit(1));
  }
  console.log("watching");
} else if (mode === "list") {
  for (const path of kinds) await pageThrough(`${path}?`);
} else if (mode === "read" || mode === "cached") {
  await call(target);
  for (const query of [
    `/apis/batch/v1/namespaces/${workspace}/jobs?`,
    `${FLEET}/namespaces/${workspace}/bundles?labelSelector=fleet.cattle.io/repo-name=${repo}`,
    deployments,
    `${FLEET}/namespaces/${workspace}/clusters?`,
  ])
    await (mode === "read" ? pageThrough(query) : call(`${query}&resourceVersion=0`));
} else {
  let { items, metadata } = await call(deployments);
  const events = await open(`${deployments}&watch=true&resourceVersion=${metadata.resourceVersion}`);
  console.log("watching");
  for await (const line of createInterface(events)) {
    const { object } = JSON.parse(line);
    let resourceVersion;
    if (mode === "patch") {
      items = items.map((item) => (item.metadata.uid === object.metadata.uid ? object : item));
    } else {
      ({ resourceVersion } = (await call(target)).metadata);
      ({ items } = await call(
        `${deployments}&resourceVersionMatch=NotOlderThan&resourceVersion=${object.metadata.resourceVersion}`,
      ));
    }
    await call(`${target}/status`, {
      metadata: { resourceVersion },
      status: { readyClusters: items.filter(({ status }) => status.ready).length },
    });
  }
}
