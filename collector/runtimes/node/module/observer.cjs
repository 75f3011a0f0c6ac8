// Installs the hooks, and keeps their faults and their side effects away from the program.
"use strict";

const { createHook } = require("async_hooks");
const { promiseHooks, startupSnapshot } = require("v8");
const callbacks = require("./callbacks.cjs");
const { spareSandboxedChild } = require("./children.cjs");
const marks = require("./marks.cjs");
const promises = require("./promises.cjs");
const tasks = require("./tasks.cjs");

/** @type {object | number | null} the promise or async id whose job is running, outermost */
let job = null;
let isOn = true;
let isFailureUntold = false;

// A hook that throws would end the process. After one has failed, no later mark could be trusted.
function giveUp() {
  isOn = false;
  try {
    marks.mark(marks.Mark.FAILED, 0, 0, 0, 0, 0);
  } catch (ignored) {
    // The stack is full, so the recorder is told at the next job.
    isFailureUntold = true;
  }
}

/** @param {object | number} next */
function beginJob(next) {
  // Code that runs outside any job, as the main script does, may have made promises.
  promises.afterJob();
  callbacks.afterJob();
  job = next;
  marks.setRunning(true);
}

/** @param {object | number} finished */
function after(finished) {
  if (isFailureUntold) {
    isFailureUntold = false;
    giveUp();
  }
  if (finished !== job || !isOn) return;
  try {
    job = null;
    promises.afterJob();
    callbacks.afterJob();
    tasks.leave(marks.now());
    marks.setRunning(false);
  } catch (ignored) {
    giveUp();
  }
}

/** @type {(promise: object, parent?: object) => void} */
function onPromise(promise, parent) {
  try {
    if (isOn) promises.init(onPromise, promise, parent);
  } catch (ignored) {
    giveUp();
  }
}

/** @param {object} promise */
function onSettled(promise) {
  try {
    if (isOn) promises.settled(onSettled, promise);
  } catch (ignored) {
    giveUp();
  }
}

/** @param {object} promise */
function beforePromise(promise) {
  try {
    if (!isOn) return;
    if (job !== null) {
      promises.beforeNested(promise);
      return;
    }
    beginJob(promise);
    promises.before(promise);
  } catch (ignored) {
    giveUp();
  }
}

/** @type {(id: number, type: string, trigger: number, resource: object) => void} */
function onResource(_id, type, _trigger, resource) {
  try {
    if (type === "PROCESSWRAP") spareSandboxedChild(resource);
    if (isOn) callbacks.init(onResource, type, resource);
  } catch (ignored) {
    giveUp();
  }
}

/** @param {number} id */
function beforeCallback(id) {
  try {
    const caller = isOn && callbacks.calling();
    if (!caller) return;
    if (job !== null) {
      callbacks.beforeNested(caller);
      return;
    }
    beginJob(id);
    callbacks.before(caller);
  } catch (ignored) {
    giveUp();
  }
}

function onExit() {
  try {
    if (!isOn) return;
    promises.afterJob();
    tasks.exit(marks.now());
    marks.setRunning(true);
    marks.flush();
    isOn = false;
  } catch (ignored) {
    giveUp();
  }
}

// The first hook to be enabled makes Node route its callbacks through a function that then shows in
// stack traces. It goes by a count, which an enable() that fails halfway has already raised.
function avoidTrampoline() {
  const primer = createHook({ init() {} });
  Object.defineProperty(primer, Object.getOwnPropertySymbols(primer)[1], {
    get() {
      throw new Error("halfway");
    },
  });
  try {
    primer.enable();
  } catch (ignored) {
    // As planned.
  }
}

// Node's own promise tracking is slow, and puts symbols on promises that console.log then prints.
function enableAsyncHooks() {
  const { createHook: trackPromises } = promiseHooks;
  promiseHooks.createHook = () => () => {};
  try {
    avoidTrampoline();
    createHook({ init: onResource, before: beforeCallback, after }).enable();
  } finally {
    promiseHooks.createHook = trackPromises;
  }
}

function install() {
  if (startupSnapshot.isBuildingSnapshot()) return;
  marks.begin();
  // This job does nothing but show the hooks when the main script is over.
  void Promise.resolve().then();
  enableAsyncHooks();
  promiseHooks.createHook({ init: onPromise, settled: onSettled, before: beforePromise, after });
  process.on("exit", onExit);
}

module.exports = { install };
