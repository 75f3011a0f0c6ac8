import assert from "node:assert/strict";
import { test } from "node:test";
import { importLib } from "./source.js";

const { layOut } = await importLib("layout");
const LONGEST_LABEL = 48;

/** A chain with side boxes, of any shape that the server can send. */
function randomGraph(seed) {
  let state = seed * 7919;
  const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
  const chain = 1 + below(30);
  const nodes = Array.from({ length: chain + below(41 - chain) }, (_, id) => ({
    id,
    critical: id < chain,
    width: 64 + below(240),
    height: 42 + below(42),
  }));
  const edges = [];
  for (const { id, critical } of nodes.slice(1)) {
    const link = (from, to) =>
      edges.push({ from, to, critical, kind: below(3) ? "message" : "sequence" });
    const [fork, join] = critical ? [id - 1, -1] : [below(chain + 1) - 1, below(chain + 1) - 1];
    if (fork >= 0 && (join < 0 || fork < join)) link(fork, id);
    if (join >= 0) link(id, join);
  }
  return { nodes, edges };
}

const overlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
const spanning = (a, b) => ({
  x: Math.min(a.x, b.x),
  y: Math.min(a.y, b.y),
  width: Math.abs(a.x - b.x),
  height: Math.abs(a.y - b.y),
});
const onSide = (point, box, x) => point.x === x && box.y < point.y && point.y < box.y + box.height;

function checkBoxes(nodes, layout) {
  const boxes = nodes.map(({ id }) => layout.boxes.get(id));
  boxes.forEach((box, id) => {
    assert.ok(box.x >= 0 && box.x + box.width <= layout.width, `box ${id} is too far out`);
    assert.ok(box.y >= 0 && box.y + box.height <= layout.height, `box ${id} is too low`);
    assert.ok(!boxes.slice(0, id).some((other) => overlap(box, other)), `box ${id} overlaps`);
    const before = boxes[id - 1];
    if (before && nodes[id].critical)
      assert.ok(
        box.x > before.x + before.width || box.y > before.y + before.height,
        `box ${id} is out of order`,
      );
  });
}

function checkRoutes(edges, layout) {
  assert.deepEqual(
    layout.routes.map((route) => route.edge),
    edges,
  );
  for (const { edge, points, label } of layout.routes) {
    const [from, to] = [layout.boxes.get(edge.from), layout.boxes.get(edge.to)];
    const name = `edge ${edge.from}-${edge.to}`;
    assert.ok(onSide(points[0], from, from.x + from.width), `${name} starts astray`);
    assert.ok(onSide(points.at(-1), to, to.x), `${name} ends astray`);
    assert.ok(label.anchor !== "end" || label.x >= LONGEST_LABEL, `${name} has a label cut off`);
    for (let i = 1; i < points.length; i++)
      for (const [id, box] of layout.boxes)
        assert.ok(!overlap(spanning(points[i - 1], points[i]), box), `${name} crosses box ${id}`);
  }
}

test("boxes keep their order and never overlap, and no edge crosses one", () => {
  for (let seed = 1; seed <= 60; seed++) {
    const { nodes, edges } = randomGraph(seed);
    const layout = layOut(nodes, edges, [300, 1340, 2500][seed % 3]);
    assert.doesNotThrow(() => {
      checkBoxes(nodes, layout);
      checkRoutes(edges, layout);
    }, `seed ${seed}`);
  }
});

test("a path of forty boxes fits a laptop's screen unscaled", () => {
  const nodes = Array.from({ length: 40 }, (_, id) => ({
    id,
    critical: true,
    width: 140,
    height: 46,
  }));
  const edges = nodes
    .slice(1)
    .map(({ id }) => ({ from: id - 1, to: id, kind: "lock", critical: true }));
  const { width, height } = layOut(nodes, edges, 1340);
  assert.ok(width <= 1340 && height <= 550, `${width} by ${height}`);
});

test("an empty graph has an empty layout", () => {
  assert.equal(layOut([], [], 1000).height, 0);
});
