// Prints all that a program might notice of being watched, waits for a line, and fails.
"use strict";

const { AsyncLocalStorage, executionAsyncId } = require("async_hooks");
const { once } = require("events");
const fs = require("fs");
const net = require("net");
const { setTimeout: sleep } = require("timers/promises");
const { isDeepStrictEqual } = require("util");
const { Worker } = require("worker_threads");

const { log } = console;

async function ordering() {
  const order = [];
  setImmediate(() => order.push("immediate"));
  queueMicrotask(() => order.push("microtask"));
  process.nextTick(() => order.push("tick"));
  void (async () => order.push(await { then: (resolve) => resolve("thenable") }))();
  void (async () => Promise.resolve("adopted"))().then((word) => order.push(word));
  void Promise.all([1, Promise.resolve()]).then(() => order.push("all"));
  await new Promise(setImmediate);
  log(order);
}

async function appearances() {
  const promise = Promise.resolve(1);
  log(promise, Reflect.ownKeys(promise), isDeepStrictEqual(promise, Promise.resolve(1)));
  log(await Object.freeze(promise), executionAsyncId());
  const timer = setTimeout(() => {}, 1);
  log(Reflect.ownKeys(timer), Object.keys(require.cache), Object.keys(globalThis));
  log(Error.stackTraceLimit, String(Error.prepareStackTrace));
  log(await new Promise((resolve) => fs.stat(".", () => resolve(new Error("where").stack))));
  const [refusal] = await once(net.connect("/nonexistent"), "error");
  log(refusal.stack);
}

async function storage() {
  const store = new AsyncLocalStorage();
  const read = async () => (await sleep(1), await fs.promises.stat("."), store.getStore());
  log(await Promise.all(["a", "b"].map((value) => store.run(value, read))), store.getStore());
  store.disable();
}

async function failures() {
  const rejected = Promise.reject(new Error("nobody listens"));
  log((await once(process, "unhandledRejection"))[0].message);
  const handled = once(process, "rejectionHandled");
  rejected.catch(() => {});
  await handled;
  setTimeout(() => JSON.parse("{"));
  log((await once(process, "uncaughtException"))[0].name);
}

async function busy() {
  for (let i = 0; i < 3000; i++) await (i % 100 ? null : new Promise(setImmediate));
}

async function main() {
  await ordering();
  await appearances();
  await Promise.all([busy(), busy()]);
  log("halfway");
  await once(process.stdin.resume(), "end");
  await Promise.all([busy(), busy()]);
  await storage();
  await failures();
  log(await once(new Worker("process.exitCode = 5", { eval: true }), "exit"));
  process.on("exit", () => (process.exitCode = 3));
  throw new Error("the end");
}

process.nextTick(() => log("a tick comes first"));
void Promise.resolve().then(() => log("then a promise"));
void main();
