import { createHash } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract } from "tar-stream";
import { codeOf, Problem } from "../../functions/lib/errors.ts";
import type { Machine } from "./conda.ts";

export interface Archive {
  readonly url: string;
  readonly sha512: string;
}

const VERSION = "v1.34.1";
const DOWNLOAD_DEADLINE_MS = 10 * 60_000;
const PROGRAMS = ["etcd", "kube-apiserver", "kubectl"];

/** From envtest-releases.yaml in kubernetes-sigs/controller-tools. */
const SHA512: Readonly<Record<string, string>> = {
  "darwin-amd64":
    "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
  "darwin-arm64":
    "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
  "linux-amd64":
    "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
  "linux-arm64":
    "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
};

export function pinnedArchive(): Archive {
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const sha512 = SHA512[platform];
  if (!sha512) throw new Problem(`no envtest archive is pinned for ${platform}`);
  const releases = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
  return { url: `${releases}/envtest-${VERSION}/envtest-${VERSION}-${platform}.tar.gz`, sha512 };
}

/** Downloads and verifies the archive once, and returns the folder of its programs. */
export async function envtestPrograms({ url, sha512 }: Archive, { cacheFolder, announce }: Machine): Promise<string> {
  const folder = join(cacheFolder, `envtest-${sha512.slice(0, 8)}`);
  if (existsSync(folder)) return folder;

  announce(`Downloading ${url} (once)`);
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_DEADLINE_MS) }).catch((error: Error) => {
    throw new Problem(`cannot download ${url} (${codeOf(error.cause) ?? error.message})`);
  });
  if (!response.ok) throw new Problem(`cannot download ${url} (${response.status})`);
  const bytes = Buffer.from(await response.arrayBuffer());
  if (createHash("sha512").update(bytes).digest("hex") !== sha512)
    throw new Problem(`${url} does not match its checksum`);

  await mkdir(cacheFolder, { recursive: true });
  const staging = await mkdtemp(`${folder}-`);
  try {
    const archive = extract();
    const reading = pipeline(Readable.from(bytes), createGunzip(), archive);
    for await (const entry of archive) {
      const name = basename(entry.header.name);
      if (PROGRAMS.includes(name))
        await pipeline(Readable.from(entry), createWriteStream(join(staging, name), { mode: 0o755 }));
      else entry.resume();
    }
    await reading;
    await rename(staging, folder);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
  return folder;
}
