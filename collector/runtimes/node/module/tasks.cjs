// Tasks, and which of them this thread is running.
//
// Jobs of one task that follow each other directly are one run. A callback of the loop begins a run
// that has no task yet. If the first thing that it leads to is another task's resuming, the run
// becomes that task's: so a task that awaits a timer or a socket is seen to wait for just that.
"use strict";

const { Mark, For, By, mark, numberOf } = require("./marks.cjs");

/**
 * What calls back: a timer, a socket, a request.
 * @typedef {object} Source
 * @property {Task | null} creator
 * @property {number} createdAt
 * @property {number} run the run that made it
 * @property {number} stack
 * @property {number} by
 * @property {string} kind
 * @property {() => string} name
 * @property {boolean} repeats
 * @property {Task | null} task of its callbacks, if it repeats
 */

/** @typedef {{source: Source, at: number, due: number}} Call */
/** @typedef {{isReady(): boolean, waitKind(): number, stack(): number}} Wait */

class Task {
  id = 0;
  rank = 0;
  /** Jobs that are to run as this task, and those of them that are queued already. */
  jobs = 0;
  errands = 0;
  /** The last run that it had a part in. */
  run = 0;
  ended = false;
  /** @type {Wait | null} */
  awaiting = null;
  /** @type {Source | null} only for the task of a callback */
  source = null;
  /** @type {Task | null} the task that it turned out to be */
  same = null;
}

const state = {
  /** @type {Task | null} */
  current: null,
  /** @type {Call | null} the call that began this run, until the run has a task */
  call: null,
  /** Jobs known to be in the queues that Node empties before it polls. */
  queued: 0,
  run: 0,
  jobsInRun: 0,
  jobEndedAt: 0,
  /** @type {Task | null} */
  last: null,
};
let lastId = 0;

/** @param {Task | null} task */
function actual(task) {
  return task?.same ?? task;
}

/** @type {(task: Task, name: string, parent: Task | null, ts: number) => void} */
function spawn(task, name, parent, ts) {
  task.id = ++lastId;
  mark(Mark.SPAWN, 0, numberOf(name), ts, task.id, actual(parent)?.id ?? 0);
}

/** @type {(task: Task, ts: number) => void} */
function suspend(task, ts) {
  const { awaiting, source } = task;
  const isReady = task.errands > 0 || awaiting?.isReady();
  if (task.jobs > 0) {
    const kind = isReady ? For.TURN : (awaiting?.waitKind() ?? For.FUTURE);
    mark(Mark.SUSPEND, kind, awaiting?.stack() ?? 0, ts, task.id, 0);
  } else if (source?.repeats) {
    mark(Mark.SUSPEND, For.NEXT_CALL, source.stack, ts, task.id, 0);
  } else {
    end(task, ts);
  }
}

/** @type {(task: Task, ts: number) => void} */
function end(task, ts) {
  task.ended = true;
  mark(Mark.END, 0, 0, ts, task.id, 0);
}

/** @type {(task: Task, call: Call) => void} */
function giveCall(task, { source, at, due }) {
  const unknown = /** @type {Task} */ (state.current);
  if (unknown !== task) {
    unknown.same = task;
    task.jobs += unknown.jobs;
    task.errands += unknown.errands;
  }
  state.call = null;
  state.current = task;
  task.run = state.run;
  mark(Mark.RUN, source.by, source.by === By.JOB ? numberOf(source.kind) : 0, at, task.id, due);
}

/** The callback that began this run is a task in its own right. */
function keepCall() {
  const { call, current } = state;
  if (!call || !current) return;
  const { source } = call;
  const task = source.task ?? current;
  if (!task.id) {
    spawn(task, source.name(), source.creator, source.createdAt);
    if (source.by !== By.NOTHING) {
      const kind = source.by === By.TIMER ? For.TIMER : For.FUTURE;
      mark(Mark.SUSPEND, kind, source.stack, source.createdAt + 1, task.id, 0);
    }
    source.creator = null;
  }
  if (source.repeats) source.task = task;
  giveCall(task, call);
}

// A timer or request that began before the task last ran is not what its present wait was for.
/** @type {(task: Task, source: Source) => boolean} */
function mayTakeCall(task, source) {
  if (source.by === By.TIMER && source.repeats) return false;
  return source.repeats || source.run === task.run;
}

function endRun() {
  keepCall();
  if (state.current) suspend((state.last = state.current), state.jobEndedAt);
  state.current = null;
}

/** @param {Task | null} task */
function beginRun(task) {
  state.current = task;
  state.jobsInRun = 0;
  state.run++;
  if (task) task.run = state.run;
}

/** @type {(source: Source, at: number, due: number) => void} */
function enterCallback(source, at, due) {
  const { current } = state;
  // A parser calls back several times for one read, and the queues wait for the last.
  if (current?.source === source && source.by === By.STREAM) return;
  endRun();
  const task = new Task();
  task.source = source;
  beginRun(task);
  state.call = { source, at, due };
  state.queued = 0;
}

/**
 * Makes `task` the current one, for a job that `cause` made ready at `readyAt`.
 * @type {(task: Task | null, cause: Task | null, readyAt: number) => boolean} whether it woke
 */
function enter(task, cause, readyAt) {
  const { current, call } = state;
  state.jobsInRun++;
  if (task === current) return false;
  if (task && call && readyAt && cause === current && mayTakeCall(task, call.source)) {
    giveCall(task, call);
    return false;
  }
  endRun();
  beginRun(task);
  return task !== null;
}

/** @type {(task: Task, cause: Task | null, readyAt: number, ts: number) => void} */
function resume(task, cause, readyAt, ts) {
  const by = !readyAt ? By.NOTHING : actual(cause)?.ended ? By.CHILD : By.TASK;
  mark(Mark.RUN, by, 0, ts, task.id, readyAt);
}

/** @param {Task | null} child whose result the current task takes @param {number} ts */
function join(child, ts) {
  if (child?.ended) mark(Mark.JOIN, 0, 0, ts, child.id, 0);
}

/** @param {number} ts a job is over; so is the run, unless another job is sure to follow */
function leave(ts) {
  state.jobEndedAt = ts;
  if (state.queued <= 0) endRun();
}

/** @param {number} ts the thread was doing nothing but run its loop until its last task ended */
function exit(ts) {
  keepCall();
  if (state.current) end((state.last = state.current), ts);
  state.current = null;
  if (state.last) mark(Mark.JOIN, 1, 0, ts + 1, state.last.id, 0);
}

module.exports = {
  Task,
  state,
  actual,
  spawn,
  suspend,
  end,
  keepCall,
  enterCallback,
  enter,
  resume,
  join,
  leave,
  exit,
};
