import { mkdir, rm, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { SLICES } from "../functions/slices.ts";

const withoutApiClasses: Plugin = {
  name: "without-api-classes",
  setup: (bundler) =>
    bundler.onResolve({ filter: /^(node-fetch|hpagent|socks-proxy-agent|\.\/gen\/index\.js)$/ }, ({ importer }) =>
      importer.includes("client-node") ? { path: resolve("infra/not-bundled.ts") } : undefined,
    ),
};

const common: BuildOptions = {
  bundle: true,
  platform: "node",
  format: "esm",
  // ES modules first, so that unused parts of the SDKs are shaken out.
  mainFields: ["module", "main"],
  plugins: [withoutApiClasses],
  // Bundled CommonJS dependencies call require, which an ES module lacks.
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  // Its notice about later SDK releases is no use to those who run a bundle, and would break our JSON logs.
  define: { "process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED": '"true"' },
  minify: true,
  keepNames: true,
  logLevel: "warning",
};

async function buildFunction(name: string): Promise<void> {
  const folder = `dist/functions/${name}`;
  await mkdir(folder, { recursive: true });
  await writeFile(`${folder}/package.json`, '{"type":"module"}\n');
  await build({
    ...common,
    target: "node24",
    entryPoints: [`functions/${name}/handler.ts`],
    outfile: `${folder}/index.js`,
  });
}

/** What Serverless Framework loads. */
const framework: BuildOptions = {
  ...common,
  format: "cjs",
  banner: {},
  outdir: "dist/aws",
  outExtension: { ".js": ".cjs" },
};

await rm("dist", { recursive: true, force: true });
await Promise.all([
  build({ ...common, target: "node20.19", entryPoints: ["infra/cli/main.ts"], outfile: "dist/fleet-status.js" }),
  build({ ...framework, entryPoints: ["infra/aws/stack.ts"] }),
  build({
    ...framework,
    entryPoints: ["infra/aws/stages-plugin.ts"],
    // Serverless 4 takes `module.exports` itself for the plugin's class.
    footer: { js: "module.exports = module.exports.default;" },
  }),
  ...SLICES.map(({ name }) => buildFunction(name)),
]);
