import assert from "node:assert/strict";
import { test } from "node:test";
import { importLib } from "./source.js";

const { panned, parseRange, ticks, timeAt, within, zoomed } = await importLib("range");
const { describe, momentAt, PATH_LANE } = await importLib("timeline");
const { histogramOf } = await importLib("requests");
const { sorted } = await importLib("locks");

test("a zoom keeps the time under the pointer, and a pan stops at the trace's ends", () => {
  const [range, trace] = [
    { start: 1000, end: 5000 },
    { start: 0, end: 8000 },
  ];
  assert.equal(timeAt(zoomed(range, 4, 0.25), 0.25), 2000);
  assert.deepEqual(within(panned(range, 2), trace), { start: 4000, end: 8000 });
  assert.deepEqual(within(zoomed(range, 0.01), trace), trace);
  assert.deepEqual(within(zoomed(range, 1e9), trace), { start: 2950, end: 3050 });
  assert.deepEqual(["5-9", "9-5", "5", "a-b", undefined].map(parseRange), [
    { start: 5, end: 9 },
    ...Array(4).fill(null),
  ]);
});

test("an axis's labels all differ, at any zoom", () => {
  for (let length = 100; length < 1e13; length *= 3) {
    for (const start of [0, 999_999_950, 7_200_123_456_789]) {
      const labels = ticks({ start, end: start + length }, 10).map((tick) => tick.label);
      assert.ok(labels.length >= 3 && labels.length <= 10, `${start}+${length}: ${labels}`);
      assert.equal(new Set(labels).size, labels.length, String(labels));
    }
  }
});

test("a cell of several states is never said to be of one", () => {
  const lane = { kind: "task", actor: { id: 7, name: "t" }, start_ns: 0, end_ns: 2500, waits: [] };
  lane.cells = [1, 1000, 0, 0, 0, 0, 1, 1, 0, 999, 0, 250, 1, 500, 0, 0, 0, 0];
  const path = { cells: [3, 1000, 0, 0, 0, 0], stays: null };
  const timeline = { start_ns: 0, end_ns: 3000, cell_ns: 1000, first_lane: 4, lanes: [lane], path };
  assert.deepEqual(describe(timeline, 4, 500), ["task t", "running"]);
  assert.deepEqual(describe(timeline, 4, 1500).slice(1), [
    "<1% running, >99% waiting of these 1.00 µs",
    "25% on the critical path here",
  ]);
  assert.equal(describe(timeline, 4, 2200)[1], "50% running of these 1.00 µs");
  assert.deepEqual(momentAt(timeline, 4, 2200.5), { actor: 7, ns: 2200 });
  assert.equal(momentAt(timeline, 4, 2700), null);
  assert.equal(momentAt(timeline, PATH_LANE, 500), null);
});

test("a histogram's bar counts its row, and leads to the slowest in it", () => {
  const bin = (row, count, id, dur_ns) => ({ row, count, id, dur_ns });
  const bins = [bin(0, 2, 1, 10), bin(0, 3, 2, 12), bin(0, 1, 3, 11), bin(5, 1, 4, 90)];
  assert.deepEqual(histogramOf({ bins }), [bin(5, 1, 4, 90), bin(0, 6, 2, 12)]);
});

test("a lock's unmeasured value sorts last either way, not as zero", () => {
  const rows = [{ tries: null }, { tries: 10 }, { tries: 0 }, { tries: 9 }];
  const order = (rising) => sorted(rows, "tries", rising).map((row) => row.tries);
  assert.deepEqual(order(true), [0, 9, 10, null]);
  assert.deepEqual(order(false), [10, 9, 0, null]);
});
