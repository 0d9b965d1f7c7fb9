import { publicReport, type Report, type SliceReport, type TargetResult } from "../reconcile/report.ts";
import { abridged } from "../reconcile/result-log.ts";

/** Lambda's limit is 6 MB. */
const MAX_RESULT_BYTES = 5_000_000;

export type Reply = Report & { readonly omittedResults?: number };

const bytesOf = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));

/** The usual report, cut to fit: failures are kept first, and the totals stay whole. */
export function replyFor(reports: readonly SliceReport[]): Reply {
  const report = publicReport(reports);
  if (bytesOf(report.results) <= MAX_RESULT_BYTES) return report;

  const failedFirst = report.results.toSorted(
    (a, b) => Number(b.outcome === "failed") - Number(a.outcome === "failed"),
  );
  const results: TargetResult[] = [];
  let bytes = 0;
  for (const result of failedFirst.map(abridged)) {
    bytes += bytesOf(result) + 1;
    if (bytes > MAX_RESULT_BYTES) break;
    results.push(result);
  }
  return { ...report, results, omittedResults: report.results.length - results.length };
}
