// Breaks the critical path into rows, as text breaks into lines, and finds each row's columns.
//
// A side box goes in the row where it rejoins the path, or else where it left it. dagre ranks the
// row and spaces the ranks. All x here are relative to the row's left end.
import dagre from "@dagrejs/dagre";
import type { Edge } from "./documents";

export interface Node {
  id: number;
  critical: boolean;
  width: number;
  height: number;
}

/** A box beside the path, with the edges by which it leaves the path and rejoins it. */
export interface Side {
  node: Node;
  fork: Edge | undefined;
  join: Edge | undefined;
}

export interface Column {
  left: number;
  right: number;
}

export interface Row {
  chain: Node[];
  sides: Side[];
  columns: Map<number, Column>;
  width: number;
}

const RANK_GAP = 22;
const LABEL_WIDTH = 38;
const SIDE_LABEL_WIDTH = 46;

/** The place in the chain of the widest box that the side can go under, if there is one. */
function hostOf(chain: Node[], fork: number, join: number): number | undefined {
  if (join < 0) return fork + 1 < chain.length ? fork + 1 : undefined;
  const widths = chain.slice(fork + 1, join).map((node) => node.width);
  return widths.length ? fork + 1 + widths.indexOf(Math.max(...widths)) : undefined;
}

function makeRow(chain: Node[], sides: Side[], edges: readonly Edge[]): Row {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ rankdir: "LR", ranksep: RANK_GAP });
  const nodes = [...chain, ...sides.map((side) => side.node)];
  for (const { id, width, height } of nodes) graph.setNode(String(id), { width, height });
  const placeOf = (id: number | undefined) => chain.findIndex((node) => node.id === id);
  const link = ({ from, to }: Edge, width: number, minlen: number) =>
    graph.setEdge(String(from), String(to), { width, height: 1, minlen, labelpos: "c" });

  for (const edge of edges)
    if (placeOf(edge.from) >= 0 && placeOf(edge.to) >= 0)
      link(edge, edge.kind === "sequence" ? 0 : LABEL_WIDTH, 1);
  for (const { fork, join } of sides) {
    const [from, to] = [placeOf(fork?.from), placeOf(join?.to)];
    const host = hostOf(chain, from, to);
    if (fork && from >= 0) link(fork, SIDE_LABEL_WIDTH, host === undefined ? 1 : host - from);
    if (join) link(join, SIDE_LABEL_WIDTH, host === undefined ? 1 : to - host);
  }
  dagre.layout(graph);

  const centre = (node: Node) => Math.round(graph.node(String(node.id)).x);
  // An edge from an earlier row needs room for its label before the first column.
  const first = Math.min(...nodes.map(centre));
  const indent = sides.some(({ node, fork }) => fork && centre(node) === first)
    ? SIDE_LABEL_WIDTH
    : 0;
  const columns = new Map<number, Column>();
  for (const node of nodes) {
    const x = centre(node);
    const half = Math.max(...nodes.map((other) => (centre(other) === x ? other.width / 2 : 0)));
    columns.set(node.id, { left: indent + x - half, right: indent + x + half });
  }
  return {
    chain,
    sides,
    columns,
    width: Math.max(...[...columns.values()].map((column) => column.right)),
  };
}

export function breakIntoRows(
  nodes: readonly Node[],
  edges: readonly Edge[],
  maxWidth: number,
): Row[] {
  const chain = nodes.filter((node) => node.critical);
  const sides = nodes
    .filter((node) => !node.critical)
    .map((node) => ({
      node,
      fork: edges.find((edge) => edge.to === node.id),
      join: edges.find((edge) => edge.from === node.id),
    }));
  const rowOf = (part: Node[]) => {
    const belongs = ({ fork, join }: Side) =>
      part.some(({ id }) => id === (join?.to ?? fork?.from ?? chain.at(-1)?.id));
    return makeRow(part, sides.filter(belongs), edges);
  };

  const rows: Row[] = [];
  for (let start = 0; start < chain.length;) {
    // Start from as many as could fit with the narrowest gaps.
    let used = -RANK_GAP;
    const fitting = chain
      .slice(start)
      .filter((node) => (used += node.width + RANK_GAP) <= maxWidth);
    let count = Math.max(fitting.length, 1);
    let row = rowOf(chain.slice(start, start + count));
    while (row.width > maxWidth && count > 1) row = rowOf(chain.slice(start, start + --count));
    rows.push(row);
    start += count;
  }
  return rows;
}
