// Where the program is, from a stack trace. A trace costs many times what a hand-off does, so they
// are rationed: as the ration runs low they get shorter, and then only tasks' names get one.
"use strict";

const { runInNewContext } = require("vm");
const { Mark, mark, text } = require("./marks.cjs");

// In nanoseconds of estimated cost.
const [TRACE_COST, FRAME_COST, BURST, SHARE_OF_TIME] = [4000, 1000, 80e6, 0.05];
const MAX_STACKS = 50_000;
const ANONYMOUS = "(anonymous)";
const HOOK_FILES = ["node:internal/promise_hooks", "node:internal/async_hooks"];

/** @typedef {{frames: number, reserve: number}} Purpose */
/** @satisfies {Record<string, Purpose>} */
const Purpose = {
  STACK: { frames: 12, reserve: BURST / 2 },
  SHAPE: { frames: 4, reserve: BURST / 4 },
  ORIGIN: { frames: 1, reserve: BURST / 4 },
  NAME: { frames: 3, reserve: 0 },
};
// How well a name tells a person which task is meant.
const Rank = { NONE: 0, LIBRARY: 1, PLACE: 2, FUNCTION: 3 };
// What made a promise: an async function itself, or one of these built-in functions or another.
const Shape = { UNKNOWN: 0, AWAIT: 1, THEN: 2, ELEMENT: 3, GENERATOR: 4 };
const BUILT_INS = new Map([
  ["all", Shape.ELEMENT],
  ["allSettled", Shape.ELEMENT],
  ["any", Shape.ELEMENT],
  ["race", Shape.ELEMENT],
  ["next", Shape.GENERATOR],
]);

class Frame {
  /** @param {NodeJS.CallSite} call */
  constructor(call) {
    const name = call.getFunctionName();
    this.file = (call.getFileName() ?? "").replace(/^file:\/\//, "");
    this.line = call.getLineNumber() ?? 0;
    this.function = name ?? ANONYMOUS;
    this.library = !this.file || /^node:|\/node_modules\//.test(this.file);
    this.rank = this.library ? Rank.LIBRARY : name ? Rank.FUNCTION : Rank.PLACE;
    const base = this.file.slice(this.file.lastIndexOf("/") + 1);
    this.loads = this.file.startsWith("node:internal/modules/");
    this.name = this.loads
      ? "module loader"
      : (name ?? `${base}:${call.getEnclosingLineNumber() ?? this.line}`);
    /** @type {Map<number, number>} a caller's stack, to that stack with this frame on top */
    this.stacks = new Map();
  }
}

/**
 * @typedef {object} Site
 * @property {number} stack
 * @property {number} shape
 * @property {Frame | null} frame the innermost that has source
 * @property {Frame | null} own the innermost that is not a library's
 */

/** @type {{Error: ErrorConstructor, Object: ObjectConstructor} | undefined} */
let realm;
/** @type {Map<string, Map<number, Frame>>} by file, then position */
const frames = new Map();
let stackCount = 0;
let credit = BURST;
let creditedAt = 0;

/** @param {Purpose} purpose */
function costOf(purpose) {
  return TRACE_COST + purpose.frames * FRAME_COST;
}

/** @type {(purpose: Purpose, ts: number) => boolean} */
function afford(purpose, ts) {
  credit = Math.min(BURST, credit + (ts - creditedAt) * SHARE_OF_TIME);
  creditedAt = ts;
  if (credit <= purpose.reserve || stackCount >= MAX_STACKS) return false;
  credit -= costOf(purpose);
  return true;
}

/** @type {(hook: Function, limit: number) => NodeJS.CallSite[]} */
function trace(hook, limit) {
  // A realm of its own leaves the program's Error alone.
  const { Error, Object } = (realm ??= runInNewContext(
    "Error.prepareStackTrace = (error, calls) => calls; ({ Error, Object })",
  ));
  const holder = new Object();
  Error.stackTraceLimit = limit;
  Error.captureStackTrace(holder, hook);
  return Array.isArray(holder.stack) ? holder.stack : [];
}

/** @param {NodeJS.CallSite} call */
function frameOf(call) {
  const name = call.getFunctionName();
  const source = call.getFileName() ?? `\n${name}`;
  const position = call.getPosition();
  let known = frames.get(source);
  if (!known) frames.set(source, (known = new Map()));
  let frame = known.get(position);
  // Code may be loaded again, changed, under the same file name.
  if (frame?.function !== (name ?? ANONYMOUS)) known.set(position, (frame = new Frame(call)));
  return frame;
}

/** @type {(caller: number, frame: Frame) => number} */
function push(caller, frame) {
  let stack = frame.stacks.get(caller);
  if (!stack) {
    frame.stacks.set(caller, (stack = ++stackCount));
    text(`${frame.function}\n${frame.file}`);
    mark(Mark.FRAME, Number(frame.library), stack, 0, caller, frame.line);
  }
  return stack;
}

/** @type {(hook: Function, purpose: Purpose, ts: number) => Site | null} the caller of `hook` */
function siteOf(hook, purpose, ts) {
  if (!afford(purpose, ts)) return null;
  const calls = trace(hook, purpose.frames);
  /** @type {Site} */
  const site = { stack: 0, shape: Shape.UNKNOWN, frame: null, own: null };
  let loads = false;
  for (let i = calls.length; i--;) {
    const frame = frameOf(calls[i]);
    if (!frame.file) {
      if (!calls[i].isAsync() && site.shape !== Shape.ELEMENT)
        site.shape = BUILT_INS.get(frame.function) ?? Shape.THEN;
    } else if (!HOOK_FILES.includes(frame.file)) {
      site.stack = push(site.stack, frame);
      site.shape = Shape.AWAIT;
      site.frame = frame;
      loads ||= frame.loads;
      if (!frame.library) site.own = frame;
    }
  }
  // Loading a large program would leave nothing for its first tasks.
  if (loads && !site.own) credit += costOf(purpose);
  return site;
}

module.exports = { Purpose, Rank, Shape, siteOf };
