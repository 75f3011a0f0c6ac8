import assert from "node:assert/strict";
import { test } from "node:test";
import { importLib } from "./source.js";

const format = await importLib("format");
const { formatAddress, parseAddress } = await importLib("address");
const { fit, reveal } = await importLib("camera");
const { emphasisOf } = await importLib("emphasis");

test("durations have three digits, also where rounding changes the unit", () => {
  const times = [0, 999, 1000, 9996, 99_960, 999_499, 999_500, 41_109_427, 7200e9];
  assert.deepEqual(times.map(format.duration), [
    "0 ns",
    "999 ns",
    "1.00 µs",
    "10.0 µs",
    "100 µs",
    "999 µs",
    "1.00 ms",
    "41.1 ms",
    "7200 s",
  ]);
});

test("the ends of an interval differ, however short and late it is", () => {
  assert.equal(format.interval(3_510_177, 44_619_604), "3.51–44.62 ms");
  assert.equal(format.interval(60e9, 60e9 + 2000), "60.0000000–60.0000020 s");
});

test("a share never rounds to nothing or to everything", () => {
  const shares = [0, 1, 560, 999, 1000].map((part) => format.percent(part, 1000));
  assert.deepEqual(shares, ["0%", "<1%", "56%", ">99%", "100%"]);
});

test("a frame is placed by file and line, or else by module", () => {
  assert.equal(format.framePlace({ file: "a/b.c", line: 7, module: "/m" }), "b.c:7");
  assert.equal(format.framePlace({ file: "b.c", line: null, module: "/m" }), "b.c");
  assert.equal(format.framePlace({ file: null, line: null, module: "/lib/z.so" }), "z.so");
  assert.equal(format.framePlace({ file: null, line: null, module: null }), "");
});

test("a repeat shows its sum, and a group its range and least slack", () => {
  const box = { count: 3, dur_ns: 900, shortest_ns: 100, longest_ns: 500, slack_ns: 0 };
  assert.equal(format.boxTime({ ...box, critical: true }), "900 ns");
  assert.equal(format.boxTime({ ...box, critical: false }), "100 ns – 500 ns");
  assert.equal(format.boxSlack(box), "slack ≥ 0 ns");
  assert.equal(format.boxSlack({ ...box, slack_ns: null }), "beside the path");
});

test("a running box names a function only if it has most of the samples", () => {
  const box = {
    activities: [{ state: "running", site: "rare", dur_ns: 1 }],
    dur_ns: 1,
    functions: [{ name: "hot", samples: 6 }],
  };
  assert.deepEqual(format.mainActivities({ ...box, samples: 10 }, 2), ["running · hot"]);
  assert.deepEqual(format.mainActivities({ ...box, samples: 40 }, 2), ["running"]);
});

test("a box says so if its main activity is only part of its time", () => {
  const activities = [{ state: "waiting", cause: "pipe", site: "f (a.c:1)", dur_ns: 95 }];
  assert.deepEqual(format.mainActivities({ activities, dur_ns: 100 }, 2), [
    "pipe wait · f (a.c:1)",
  ]);
  assert.deepEqual(format.mainActivities({ activities, dur_ns: 190 }, 2), [
    "50% pipe wait · f (a.c:1)",
  ]);
});

test("a box names its lock, and code without symbols by its nearest named caller", () => {
  const stack = [
    { function: "app+0x1f" },
    { function: "libc_call", library: true },
    { function: "main" },
  ];
  const wait = { state: "waiting", cause: "lock", resource: "ledger", site: "app+0x1f", stack };
  const activities = [{ ...wait, dur_ns: 1, count: 1, ended: false }];
  assert.deepEqual(format.mainActivities({ activities, dur_ns: 1 }, 1), [
    "lock wait on ledger (never ended) · under main",
  ]);
});

test("a server works for its client, and a lock's holder delays the waiter", () => {
  assert.equal(format.boxWaiter({ waiter: "a", via: [] }), "for a");
  assert.equal(format.boxWaiter({ waiter: "a", via: [{ actor: { name: "a" } }] }), "delays a");
  assert.equal(
    format.boxWaiter({ waiter: "a request", via: [{ actor: null }] }),
    "delays a request",
  );
});

test("an address survives the query string, and loses what is malformed", () => {
  const address = {
    token: "t",
    view: { actor: "a&b=<c>", from: "1.5 ms", unfold: "1" },
    tab: "sql",
    box: 0,
    moment: { actor: 3, ns: 12 },
    settings: { sql: "SELECT 1 + 1" },
  };
  assert.deepEqual(parseAddress(formatAddress(address)), address);
  assert.deepEqual(parseAddress("?box=-1&at=2"), parseAddress(""));
});

test("fitting centres, and stops shrinking at the smallest scale", () => {
  const screen = { width: 1024, height: 524 };
  assert.deepEqual(fit({ width: 2000, height: 200 }, screen, 0.1), { k: 0.5, x: 12, y: 212 });
  assert.deepEqual(fit({ width: 500, height: 5000 }, screen, 0.8), { k: 0.8, x: 312, y: 12 });
});

test("revealing moves only for a box that is off screen", () => {
  const [camera, screen] = [
    { x: 0, y: 0, k: 2 },
    { width: 500, height: 500 },
  ];
  const box = { x: 50, y: 50, width: 50, height: 50 };
  assert.deepEqual(reveal(camera, box, screen), camera);
  assert.deepEqual(reveal(camera, { ...box, x: 300, y: -10 }, screen), { k: 2, x: -212, y: 32 });
});

test("emphasis follows time on the path, not beside it", () => {
  const boxes = [700, 150, 110, 30, 10].map((dur_ns) => ({ dur_ns, critical: true }));
  boxes.push({ dur_ns: 5000, critical: false });
  assert.deepEqual(
    boxes.map((box) => emphasisOf(box, boxes, 1000)),
    ["long", "long", "medium", "medium", "short", "side"],
  );
});

test("a name cannot change the direction of the text after it", () => {
  const json = JSON.stringify({ text: "a\\\u202e took 80.3 ms" });
  assert.deepEqual(format.parseForShowing(json), { text: "a\\\\u202e took 80.3 ms" });
});
