// Places the rows' boxes and routes the edges, in world pixels with y downward.
//
// Each row has the path on one straight line, and its side boxes in lanes below. Edges run
// vertically only between columns or in the margins, and horizontally only in their own lane or
// between rows, so that none crosses a box.
import type { Edge } from "./documents";
import { breakIntoRows, type Column, type Node, type Row } from "./rows";

export interface Point {
  x: number;
  y: number;
}
export interface Size {
  width: number;
  height: number;
}
export type Rectangle = Point & Size;

export interface Route {
  edge: Edge;
  points: Point[];
  label: Point & { anchor: "start" | "middle" | "end" };
}

export interface Layout extends Size {
  boxes: Map<number, Rectangle>;
  routes: Route[];
  rows: number;
}

/** `floor` is the y below all of the box's row. */
type Placed = Rectangle & { column: Column; row: Row; floor: number };

const MARGIN = 22;
const LANE_GAP = 9;
const ROW_GAP = 24;
const TRACK_GAP = 5; // between edges that go to a later row
const TURN = 10; // from a column to the vertical line beside it
const SIDE_PORT = 11; // how far below the path's line side edges meet its boxes
const LABEL_LIFT = 6;
const LABEL_INSET = 7;

function get<Value>(map: ReadonlyMap<number, Value>, id: number): Value {
  const value = map.get(id);
  if (value === undefined) throw new Error(`the graph has no box ${id}`);
  return value;
}

const middle = (box: Rectangle) => box.y + box.height / 2;
const right = (box: Rectangle) => box.x + box.width;

/** Gives each side the first lane in which it and its two edges have room. */
function assignLanes(row: Row): Node[][] {
  const lanes: (Column & { node: Node })[][] = [];
  for (const { node, fork, join } of row.sides) {
    const own = get(row.columns, node.id);
    const left = fork ? (row.columns.get(fork.from)?.right ?? -Infinity) : own.left;
    const span = { node, left, right: join ? get(row.columns, join.to).left : own.right };
    const free = lanes.find((lane) =>
      lane.every((taken) => taken.right <= span.left || span.right <= taken.left),
    );
    if (free) free.push(span);
    else lanes.push([span]);
  }
  return lanes.map((lane) => lane.map((span) => span.node));
}

/** Returns the row's floor. */
function placeRow(row: Row, origin: Point, placed: Map<number, Placed>): number {
  const lines = [row.chain, ...assignLanes(row)];
  const heightOf = (line: Node[]) => Math.max(...line.map((node) => node.height));
  const floor = lines.reduce((y, line) => y + heightOf(line) + LANE_GAP, origin.y - LANE_GAP);
  let top = origin.y;
  for (const line of lines) {
    for (const { id, width, height } of line) {
      const relative = get(row.columns, id);
      const column = { left: origin.x + relative.left, right: origin.x + relative.right };
      const x = Math.round((column.left + column.right - width) / 2);
      placed.set(id, {
        x,
        y: top + (heightOf(line) - height) / 2,
        width,
        height,
        column,
        row,
        floor,
      });
    }
    top += heightOf(line) + LANE_GAP;
  }
  return floor;
}

/** A line that starts horizontally and turns at each of the coordinates: an x, then a y, and so on. */
function elbows(start: Point, ...turns: number[]): Point[] {
  let at = start;
  return [start, ...turns.map((to, i) => (at = i % 2 ? { ...at, y: to } : { ...at, x: to }))];
}

function routePath(edge: Edge, from: Placed, to: Placed, left: number): Route {
  const start = { x: right(from), y: middle(from) };
  if (from.row === to.row) {
    const x = (start.x + to.x) / 2 - 1;
    return {
      edge,
      points: elbows(start, to.x),
      label: { x, y: start.y - LABEL_LIFT, anchor: "middle" },
    };
  }
  const tallest = Math.max(...to.row.chain.map((node) => node.height));
  const between = middle(to) - tallest / 2 - ROW_GAP / 2;
  const [out, back] = [left + from.row.width + TURN + 6, left - TURN - 6];
  return {
    edge,
    points: elbows(start, out, between, back, middle(to), to.x),
    label: { x: out - LABEL_INSET, y: between + 3, anchor: "end" },
  };
}

function routeFork(edge: Edge, from: Placed, to: Placed, track: Point): Route {
  const start = { x: right(from), y: middle(from) + SIDE_PORT };
  const detour = from.row === to.row ? [] : [from.floor + track.y, track.x];
  return {
    edge,
    points: elbows(start, from.column.right + TURN, ...detour, middle(to), to.x),
    label: { x: to.x - LABEL_INSET, y: middle(to) - LABEL_LIFT, anchor: "end" },
  };
}

function routeJoin(edge: Edge, from: Placed, to: Placed): Route {
  const start = { x: right(from), y: middle(from) };
  return {
    edge,
    points: elbows(start, to.column.left - TURN - 2, middle(to) + SIDE_PORT, to.x),
    label: { x: start.x + 4, y: start.y - LABEL_LIFT, anchor: "start" },
  };
}

export function layOut(nodes: readonly Node[], edges: readonly Edge[], maxWidth: number): Layout {
  const rows = breakIntoRows(nodes, edges, maxWidth - 2 * MARGIN);
  // The boxes of the path that have a branch in a later row. Each gets a track in the left margin.
  const distantForks = [
    ...new Set(
      rows.flatMap((row) =>
        row.sides.flatMap(({ fork }) => (fork && !row.columns.has(fork.from) ? [fork.from] : [])),
      ),
    ),
  ];
  const forksIn = (row: Row) => distantForks.filter((id) => row.columns.has(id));
  const left = MARGIN + distantForks.length * TRACK_GAP;

  const boxes = new Map<number, Placed>();
  let top = 0;
  for (const row of rows)
    top = placeRow(row, { x: left, y: top }, boxes) + forksIn(row).length * TRACK_GAP + ROW_GAP;

  const critical = new Set(nodes.filter((node) => node.critical).map((node) => node.id));
  const routes = edges.map((edge) => {
    const [from, to] = [get(boxes, edge.from), get(boxes, edge.to)];
    if (!critical.has(edge.from)) return routeJoin(edge, from, to);
    if (critical.has(edge.to)) return routePath(edge, from, to, left);
    return routeFork(edge, from, to, {
      x: (distantForks.indexOf(edge.from) + 1) * TRACK_GAP,
      y: (forksIn(from.row).indexOf(edge.from) + 1) * TRACK_GAP,
    });
  });
  const width = left + Math.max(0, ...rows.map((row) => row.width)) + MARGIN;
  return { boxes, routes, rows: rows.length, width, height: Math.max(top - ROW_GAP, 0) };
}
