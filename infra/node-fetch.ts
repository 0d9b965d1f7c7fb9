/**
 * Takes the place of node-fetch in the bundles. The Kubernetes client imports it for its API classes, which we never
 * call, and it loads Node's deprecated punycode module, for which Node 24 prints a warning.
 */
export default function notBundled(): never {
  throw new Error("node-fetch is not in this bundle");
}

export { notBundled as Headers };
