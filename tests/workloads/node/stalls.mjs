// Stalls with a known cause, as an ES module: stalls.mjs blocked-loop|pool-exhausted broken|fixed
import { pbkdf2 } from "node:crypto";
import { stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const [stall, mode] = process.argv.slice(2);
const PASSWORD = ["secret", "salt", 200_000, 64, "sha512"];
const hashInPool = () => promisify(pbkdf2)(...PASSWORD);

function readSettings() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
}

async function signIn() {
  await sleep(20);
  if (mode === "broken") readSettings();
  else await sleep(300);
}

async function ticker() {
  for (let i = 0; i < 20; i++) await sleep(5);
}

async function loadPage() {
  await stat(".");
  await sleep(100);
}

if (stall === "blocked-loop") {
  await Promise.all([ticker(), signIn()]);
} else {
  // It is broken if UV_THREADPOOL_SIZE is 2.
  const hashes = [hashInPool(), hashInPool()];
  await loadPage();
  await Promise.all(hashes);
}
