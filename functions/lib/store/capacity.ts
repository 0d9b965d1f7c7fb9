import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Problem } from "../errors.ts";

/** Of one kind. A site has far more BundleDeployments than anything else. */
const MAX_OBJECTS = 500_000;
const CHECK_EVERY_OBJECTS = 20;
/** Shares of the heap's limit. The rest is for parsing and judging, and V8 gives up before the heap is quite full. */
const COLLECT_AT = 0.8;
const REFUSE_AT = 0.7;
const MIB = 2 ** 20;

/** No retry helps, so it ends the process. */
export class SiteTooLarge extends Problem {}

let stored = 0;
let limit: number | undefined;
let collectGarbage: (() => void) | undefined;

/** V8's own figure includes the young generation, which can dwarf a small old one and holds nothing for long. */
function heapLimit(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(" ");
  const oldMiB = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Number(oldMiB) * MIB || getHeapStatistics().heap_size_limit;
}

/** Call it for each object that is stored, with the number of its kind. Throws where V8 would soon crash. */
export function checkCapacity(objects: number): void {
  if (objects > MAX_OBJECTS) {
    throw new SiteTooLarge(
      `the site is too large: fleet-status serves up to ${MAX_OBJECTS.toLocaleString("en-US")} BundleDeployments, ` +
        "or objects of any other kind; take one workspace at a time",
    );
  }
  if (++stored % CHECK_EVERY_OBJECTS === 0) checkHeap();
}

/** For work that builds up results beside the store. */
export function checkHeap(): void {
  limit ??= heapLimit();
  if (getHeapStatistics().used_heap_size < COLLECT_AT * limit) return;
  setFlagsFromString("--expose-gc");
  collectGarbage ??= runInNewContext("gc") as () => void;
  collectGarbage();
  if (getHeapStatistics().used_heap_size < REFUSE_AT * limit) return;
  throw new SiteTooLarge(
    `the site is too large: memory ran out at Node's heap limit of ${Math.round(limit / MIB)} MiB; raise the ` +
      "container's memory limit or --max-old-space-size in NODE_OPTIONS, or take one workspace at a time",
  );
}
