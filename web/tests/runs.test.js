import assert from "node:assert/strict";
import { test } from "node:test";
import { importLib } from "./source.js";

const { drawingOf } = await importLib("runs");

/** A path with these times, and one branch between two of its boxes. */
function graphOf(times, fork, join) {
  const box = (dur_ns, id) => ({
    id,
    name: `n${id}`,
    critical: true,
    dur_ns,
    shortest_ns: dur_ns,
    longest_ns: dur_ns,
    running_ns: dur_ns,
    ready_ns: 0,
    waiting_ns: 0,
    unknown_ns: 0,
  });
  const side = times.length;
  return {
    report: { duration_ns: times.reduce((a, b) => a + b) },
    boxes: [...times.map(box), { ...box(5, side), critical: false }],
    edges: [
      ...times.slice(1).map((_, from) => ({ from, to: from + 1, critical: true })),
      { from: fork, to: side, critical: false },
      { from: side, to: join, critical: false },
    ],
  };
}

const TIMES = [1, 3, 2, 500, 1, 500, 1, 1, 1, 1, 4, 1, 1];
const ids = ({ boxes }) => boxes.map(({ id }) => id);
const ends = ({ edges }) => edges.map(({ from, to }) => `${from}>${to}`).join(" ");

test("neighbouring short boxes share one, which keeps their time and their edges", () => {
  const drawing = drawingOf(graphOf(TIMES, 0, 12), []);
  assert.deepEqual(
    drawing.boxes.map(({ name, dur_ns, running_ns }) => `${name} ${dur_ns} ${running_ns}`),
    ["3 short steps 6 6", "n3 500 500", "n4 1 1", "n5 500 500", "7 short steps 10 10", "n13 5 5"],
  );
  assert.equal(ends(drawing), "1>3 3>4 4>5 5>10 1>13 13>10");
});

test("a branch within a shared box makes no cycle", () => {
  assert.equal(ends(drawingOf(graphOf(TIMES, 6, 12), [])), "1>3 3>4 4>5 5>10 13>10");
});

test("an opened run, and a short path, are drawn box by box", () => {
  assert.deepEqual(ids(drawingOf(graphOf(TIMES, 0, 12), [2])), [0, 1, 2, 3, 4, 5, 10, 13]);
  const short = graphOf(TIMES.slice(1), 0, 11);
  assert.deepEqual(drawingOf(short, []).boxes, short.boxes);
});

test("many namesakes beside the path share one box, with their range and least slack", () => {
  const graph = graphOf([100, 100, 100], 1, 2);
  const model = graph.boxes.pop();
  graph.edges.length = 2;
  for (let id = 3; id < 8; id++) {
    graph.boxes.push({ ...model, id, kind: "branch", dur_ns: id, slack_ns: 10 - id });
    graph.edges.push({ from: id === 5 ? 0 : 1, to: id }, { from: id, to: 2 });
  }
  const drawing = drawingOf(graph, []);
  const { count, shortest_ns, dur_ns, slack_ns } = drawing.boxes.at(-1);
  assert.deepEqual([count, shortest_ns, dur_ns, slack_ns], [5, 3, 7, 3]);
  assert.equal(ends(drawing), "0>1 1>2 0>7 7>2");
  assert.deepEqual(drawingOf(graph, [4]).edges, graph.edges);
});
