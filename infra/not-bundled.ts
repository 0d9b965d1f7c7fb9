/**
 * Takes the place of what the Kubernetes client imports for its API classes and its proxies, which we never call. The
 * generated models would be a quarter of each bundle, and node-fetch loads punycode, for which Node 24 prints a warning.
 */
function notBundled(): never {
  throw new Error("the Kubernetes client's API classes and proxy agents are not in this bundle");
}

export {
  notBundled as createConfiguration,
  notBundled as Headers,
  notBundled as HttpProxyAgent,
  notBundled as HttpsProxyAgent,
  notBundled as ServerConfiguration,
  notBundled as SocksProxyAgent,
};
