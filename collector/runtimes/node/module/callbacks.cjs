// Node's async hooks, for everything but promises: timers, sockets, requests and ticks.
"use strict";

const { AsyncResource, executionAsyncResource } = require("async_hooks");
const { By, now } = require("./marks.cjs");
const { Purpose, siteOf } = require("./sites.cjs");
const { newStamp } = require("./stamps.cjs");
const tasks = require("./tasks.cjs");

const { state, actual } = tasks;
/** @typedef {InstanceType<typeof tasks.Task>} Task */
/**
 * What Node keeps in a timer or an immediate. Its times are the loop's, in whole milliseconds.
 * @typedef {object} Timer
 * @property {unknown} [_onTimeout]
 * @property {unknown} [_onImmediate]
 * @property {number | null} [_idleStart]
 * @property {number} [_idleTimeout]
 * @property {number | null} [_repeat]
 */

const MS = 1e6;

/** @typedef {{kind: string, by: number, repeats: boolean}} Type */
/** @type {Map<string, Type>} */
const types = new Map();
/** @type {(by: number, repeats: boolean, kinds: Record<string, string>) => void} */
function define(by, repeats, kinds) {
  for (const [type, kind] of Object.entries(kinds)) types.set(type, { kind, by, repeats });
}
define(By.TIMER, false, { Timeout: "setTimeout" });
define(By.NOTHING, false, { Immediate: "setImmediate" });
define(By.STREAM, true, {
  TCPWRAP: "socket",
  TLSWRAP: "socket",
  UDPWRAP: "socket",
  PIPEWRAP: "pipe",
  TTYWRAP: "terminal",
  HTTPINCOMINGMESSAGE: "http connection",
  HTTPCLIENTREQUEST: "http response",
  HTTP2SESSION: "http2 session",
  HTTP2STREAM: "http2 stream",
});
define(By.SOCKET_REQUEST, false, {
  TCPCONNECTWRAP: "connect",
  PIPECONNECTWRAP: "connect",
  WRITEWRAP: "write",
  SHUTDOWNWRAP: "shutdown",
  UDPSENDWRAP: "send",
  QUERYWRAP: "dns",
});
define(By.JOB, false, {
  FSREQCALLBACK: "fs",
  FSREQPROMISE: "fs",
  FILEHANDLECLOSEREQ: "fs",
  GETADDRINFOREQWRAP: "getaddrinfo",
  GETNAMEINFOREQWRAP: "getnameinfo",
});
define(By.JOB, true, { ZLIB: "zlib" });
define(By.MESSAGE, true, { MESSAGEPORT: "message port" });
define(By.LOOP, true, {
  TCPSERVERWRAP: "listener",
  PIPESERVERWRAP: "listener",
  PROCESSWRAP: "child process",
  SIGNALWRAP: "signal",
});
const INTERVAL = { kind: "setInterval", by: By.TIMER, repeats: true };
// These are made so often, or so deep inside Node, that a stack would be wasted on them.
const UNTRACED = new Set(["Immediate", "WRITEWRAP", "SHUTDOWNWRAP", "HTTPINCOMINGMESSAGE"]);

/** @param {string} name */
function typeNamed(name) {
  let type = types.get(name);
  if (!type) {
    // The crypto module's jobs are all named so. An addon's resource may be anything.
    const repeats = !name.endsWith("REQUEST");
    const kind = repeats ? name.toLowerCase() : name.slice(0, -"REQUEST".length).toLowerCase();
    type = { kind, by: repeats ? By.LOOP : By.JOB, repeats };
    if (types.size < 1000) types.set(name, type);
  }
  return type;
}

class Source {
  /** @type {Task | null} */
  task = null;
  creator = state.current;
  run = state.run;
  createdAt = now();
  armedAt = this.createdAt;
  stack = 0;
  place = "";
  /** @type {unknown} */
  callback = null;

  /** @param {Type} type */
  constructor({ kind, by, repeats }) {
    this.kind = kind;
    this.by = by;
    this.repeats = repeats;
  }

  name() {
    const own = Object.getOwnPropertyDescriptor(this.callback ?? {}, "name")?.value;
    const name = typeof own === "string" && own.replace(/^(bound )+/, "");
    if (name) return name;
    const kind = this.by === By.JOB ? `${this.kind} callback` : this.kind;
    return this.place ? `${kind} in ${this.place}` : kind;
  }
}

/** A tick or a microtask, which runs as the task that queued it. */
class Errand {
  task = state.current;
}

/** @type {ReturnType<typeof newStamp<Source | Errand>>} */
const known = newStamp();
const loadedAt = now();
/** The loop's time 0 on our clock, to within a millisecond; 0 until a timer has shown it. */
let loopEpoch = 0;
/** @type {{timer: Timer, at: number} | null} */
let newTimer = null;

/** @type {(hook: Function, name: string, resource: Timer) => void} */
function init(hook, name, resource) {
  if (name === "TickObject" || name === "Microtask") {
    const errand = new Errand();
    known.set(resource, errand);
    state.queued++;
    if (errand.task) errand.task.jobs++;
    if (errand.task) errand.task.errands++;
    return;
  }
  // An AsyncResource's callbacks are plain calls, made by whatever is running.
  if (name === "PROMISE" || resource instanceof AsyncResource) return;
  const isTimer = name === "Timeout";
  const source = new Source(isTimer && resource._repeat ? INTERVAL : typeNamed(name));
  const site = UNTRACED.has(name) ? null : siteOf(hook, Purpose.STACK, source.createdAt);
  source.stack = site?.stack ?? 0;
  source.place = site?.own?.name ?? "";
  known.set(resource, source);
  if (isTimer) newTimer = { timer: resource, at: now() };
}

/** @type {(source: Source, timer: Timer, at: number) => number} */
function dueTime(source, timer, at) {
  const delay = (timer._idleTimeout ?? 0) * MS;
  // refresh() moves a timer without telling any hook.
  const refreshedAt = loopEpoch && loopEpoch + (timer._idleStart ?? 0) * MS - MS;
  const due = Math.max(source.armedAt, refreshedAt) + delay;
  source.armedAt = at;
  return Math.min(due, at);
}

/** @returns {Source | Errand | undefined} what is about to call back, if it is one of the loop's */
function calling() {
  const resource = executionAsyncResource();
  const caller = known.get(resource);
  if (caller || resource.constructor?.name !== "MessagePort") return caller;
  // A worker's port to its parent is older than the hooks.
  const source = new Source(typeNamed("MESSAGEPORT"));
  source.creator = null;
  source.createdAt = loadedAt;
  known.set(resource, source);
  return source;
}

/** @param {Errand} errand is about to run @returns {Task | null} its task */
function take(errand) {
  const task = actual(errand.task);
  state.queued--;
  if (task) task.jobs--;
  if (task) task.errands--;
  return task;
}

/** @param {Source | Errand} caller */
function before(caller) {
  if (caller instanceof Errand) {
    const task = take(caller);
    if (tasks.enter(task, null, 0) && task) tasks.resume(task, null, 0, now());
    return;
  }
  const at = now();
  const timer = /** @type {Timer} */ (executionAsyncResource());
  if (caller.by === By.TIMER) caller.callback = timer._onTimeout;
  else if (caller.by === By.NOTHING) caller.callback = timer._onImmediate;
  tasks.enterCallback(caller, at, caller.by === By.TIMER ? dueTime(caller, timer, at) : 0);
}

/** @param {Source | Errand} caller calls back inside another job, and is counted as part of that */
function beforeNested(caller) {
  const task = caller instanceof Errand ? take(caller) : null;
  if (task && !task.jobs && task !== state.current && !task.source) tasks.end(task, now());
}

/** At the end of any job or callback. */
function afterJob() {
  const started = newTimer?.timer._idleStart;
  // A thread that is preempted before the timer starts makes this too early, but never too late.
  if (newTimer && typeof started === "number")
    loopEpoch = Math.max(loopEpoch, newTimer.at - started * MS);
  newTimer = null;
}

module.exports = { init, calling, before, beforeNested, afterJob };
