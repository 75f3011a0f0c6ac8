// V8's promise hooks.
"use strict";

const { Link, makeRelay, fold } = require("./chains.cjs");
const { Mark, mark, now, numberOf } = require("./marks.cjs");
const { Purpose, siteOf } = require("./sites.cjs");
const { newStamp } = require("./stamps.cjs");
const tasks = require("./tasks.cjs");

const { state, actual } = tasks;
/** @typedef {InstanceType<typeof tasks.Task>} Task */

// A run of more jobs than this is spinning on results that are there already.
const MAX_TRACED_JOBS = 64;
const MAX_MADE = 1 << 16;

/** @type {ReturnType<typeof newStamp<Link>>} */
const links = newStamp();
/** @type {Link[]} since the last job ended */
let made = [];
let madeResult = false;
/** @type {Link | null} the promise whose job is running */
let running = null;
let isThenableJob = false;
/** @type {Task | null} the task whose innermost step is running */
let resumed = null;
/** A function that resumed has not settled anything since its last step, so that was an await. */
let endsWithStep = false;

/** @param {object} promise */
function linkOf(promise) {
  let link = links.get(promise);
  if (!link) links.set(promise, (link = new Link()));
  return link;
}

/** @type {(hook: Function, promise: object, parentPromise: object | undefined) => void} */
function init(hook, promise, parentPromise) {
  const parent = parentPromise && linkOf(parentPromise);
  const link = new Link();
  const ts = (link.createdAt = now());
  links.set(promise, link);
  endsWithStep = parent !== undefined;
  if (made.length >= MAX_MADE && !parent) foldMade();
  made.push(link);
  if (!parent) {
    madeResult = true;
    if (state.jobsInRun < MAX_TRACED_JOBS) link.site = siteOf(hook, Purpose.ORIGIN, ts);
    return;
  }
  link.parent = parent;
  if (parent.settledAt) state.queued++;
  else parent.waiters++;
  if ((madeResult || !parent.settledAt) && state.jobsInRun < MAX_TRACED_JOBS)
    link.site = siteOf(hook, Purpose.STACK, ts) ?? siteOf(hook, Purpose.SHAPE, ts);
}

/** @type {(hook: Function, task: Task, ts: number) => void} at the return of its function */
function nameLate(hook, task, ts) {
  const frame = siteOf(hook, Purpose.NAME, ts)?.frame;
  if (frame) mark(Mark.RENAME, 0, numberOf(frame.name), 0, task.id, 0);
}

/** @type {(hook: Function, promise: object) => void} */
function settled(hook, promise) {
  const link = linkOf(promise);
  const { current } = state;
  if (link.parent) {
    // An await wraps a plain value in a promise whose parent is the function's own result.
    link.parent.waiters--;
    link.parent = null;
  }
  if (link !== running) endsWithStep = false;
  link.settledAt = link.waiters ? now() : 1;
  link.settledBy = current;
  state.queued += link.waiters;
  if (current && link.relays) {
    current.jobs += link.relays;
    current.errands += link.relays;
  }
  if (current && link.resultOf === current) nameLate(hook, current, now());
}

function foldMade() {
  if (made.length === 0) return;
  const last = made[made.length - 1];
  if (isThenableJob && last.parent) makeRelay(last);
  fold(made, endsWithStep ? resumed : null);
  made = [];
  madeResult = false;
}

/** @param {Link} step is about to run @returns {Task | null} its task */
function take(step) {
  const parent = /** @type {Link} */ (step.parent);
  const task = actual(step.task ?? (step.isRelay ? parent.settledBy : null));
  if (parent.settledAt) state.queued--;
  else parent.waiters--;
  step.parent = step.task = step.site = null;
  if (task) task.jobs--;
  if (task && step.isRelay) task.errands--;
  return task;
}

/** @type {(task: Task, step: Link) => void} */
function advance(task, step) {
  if (task.awaiting !== step) return;
  let next = step.outer;
  while (next && !next.parent) next = next.outer;
  task.awaiting = next;
  step.outer = null;
  resumed = task;
}

/** @type {(awaited: Link, ts: number) => void} */
function takeResults({ delivered, settledBy }, ts) {
  if (!delivered) tasks.join(actual(settledBy), ts);
  else for (const child of delivered.splice(0)) tasks.join(actual(child), ts);
}

/** @param {object} promise */
function before(promise) {
  const step = (running = linkOf(promise));
  const { parent, result } = step;
  // A promise that was resolved with a thenable has a job that only subscribes to it.
  isThenableJob = !parent?.settledAt;
  if (!parent) return;
  const cause = actual(parent.settledBy);
  const task = take(step);
  const readyAt = step.isRelay || parent.settledAt < step.createdAt ? 0 : parent.settledAt;
  const woke = tasks.enter(task, cause, readyAt);
  const joins = !step.isRelay && (parent.delivered !== null || cause?.ended);
  const ts = woke || joins ? now() : 0;
  step.result = null;
  if (!task) return;
  if (woke) tasks.resume(task, cause, readyAt, ts);
  if (joins) takeResults(parent, ts + 1);
  if (!step.isRelay) {
    advance(task, step);
  } else if (result?.delivered) {
    tasks.keepCall();
    if (cause && !result.settledAt) result.delivered.push(cause);
  }
}

/** @param {object} promise has a job that runs inside another, and is counted as part of that */
function beforeNested(promise) {
  const step = linkOf(promise);
  const task = step.parent && take(step);
  if (!task) return;
  const outer = resumed;
  advance(task, step);
  resumed = outer;
  if (!task.jobs && task !== state.current && !task.source) tasks.end(task, now());
}

/** At the end of any job or callback. */
function afterJob() {
  foldMade();
  running = resumed = null;
  isThenableJob = false;
}

module.exports = { init, settled, before, beforeNested, afterJob };
