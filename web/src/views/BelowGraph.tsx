import type { Graph } from "../lib/documents";
import { interval } from "../lib/format";

/** When the subject happened. The graph takes the height that this leaves. */
export function BelowGraph({ graph }: { graph: Graph }) {
  const { start_ns, end_ns } = graph.report.subject;
  return <p class="footer muted">{interval(start_ns, end_ns)} into the trace</p>;
}
