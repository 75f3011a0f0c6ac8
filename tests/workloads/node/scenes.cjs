// Scenes whose critical path is known: scenes.cjs SCENE...
// Each is a task of its own, so its name is a subject.
"use strict";

const { execFile, execFileSync, spawn } = require("child_process");
const crypto = require("crypto");
const { once } = require("events");
const fs = require("fs");
const http = require("http");
const net = require("net");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort } = require("worker_threads");

const UNIT = process.env.WHYWAIT_IN_GUEST === "1" ? 8 : 2;
const sleep = (units) => new Promise((resolve) => setTimeout(resolve, units * UNIT));
let ports;

async function rest(units) {
  await sleep(units);
}

async function connect() {
  const socket = net.connect(ports[0], "127.0.0.1");
  await once(socket, "connect");
  return socket;
}

const sockets = [];
async function overTcp(service) {
  const socket = sockets.pop();
  socket.write(`${service}\n`);
  await once(socket, "data"); // the reply
  sockets.push(socket);
}

function overHttp(service) {
  return new Promise((resolve) =>
    http.get(`http://127.0.0.1:${ports[1]}/${service}`, (reply) =>
      reply.on("end", resolve).resume(),
    ),
  );
}

async function overFetch(service) {
  const reply = await fetch(`http://127.0.0.1:${ports[1]}/${service}`);
  await reply.text();
}

const profile = async (call) => void (await call("profile"));
const cart = async (call) => void (await call("cart"));
const pricing = async (call) => void (await call("pricing"));
const stock = async (call) => void (await call("stock"));
const promos = async (call) => void (await call("promos"));

async function checkout(call) {
  await Promise.all([profile(call), cart(call), pricing(call), stock(call), promos(call)]);
  await call("payment");
  await call("mail");
}

function crunchNumbers(units) {
  const start = process.cpuUsage().user;
  let sum = 0;
  while (process.cpuUsage().user - start < units * UNIT * 1000)
    for (let i = 0; i < 200_000; i++) sum += Math.sqrt(i);
  return sum;
}

function readSettings(units) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, units * UNIT);
}

function hashPassword() {
  crypto.pbkdf2Sync("secret", "salt", 60_000, 64, "sha512");
}

async function blocker() {
  await null;
  crunchNumbers(40);
  readSettings(40);
  hashPassword();
}

async function hog() {
  await null;
  readSettings(150);
}

async function quick() {
  await rest(5);
}

async function slow() {
  await rest(60);
}

async function producer(deliver) {
  await rest(30);
  deliver();
  await rest(1);
}

function tailCall() {
  return slow();
}

async function render() {
  await rest(40);
  parentPort.postMessage("done");
}

const scenes = {
  async tcpFanOut() {
    await checkout(overTcp);
  },
  async httpFanOut() {
    await checkout(overHttp);
  },
  async fetchFanOut() {
    await checkout(overFetch);
  },
  async bareFanOut() {
    await Promise.all([sleep(5), sleep(10), sleep(60)]);
  },
  async joinedInOrder() {
    const [first, second] = [quick(), slow()];
    await second;
    await first;
  },
  async raced() {
    await Promise.race([quick(), slow()]);
  },
  async startedEarly() {
    const timer = sleep(60);
    await rest(5);
    await timer;
  },
  async handedOver() {
    await new Promise(producer);
  },
  async thenChain() {
    await sleep(10)
      .then(tailCall)
      .then(() => sleep(10));
  },
  async overdueTimer() {
    const blocked = blocker();
    await sleep(5);
    await blocked;
  },
  async lateReply() {
    const blocked = hog();
    await overTcp("mail");
    await blocked;
  },
  async refreshedTimer() {
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, 200);
      setImmediate(() => (readSettings(20), timer.refresh()));
    });
  },
  async pooled() {
    const hash = () => promisify(crypto.pbkdf2)("secret", "salt", 60_000, 64, "sha512");
    const hashes = [hash(), hash()];
    await fs.promises.stat(__filename);
    await Promise.all(hashes);
  },
  async threaded() {
    const worker = new Worker(__filename);
    await once(worker, "message");
  },
  async subprocess() {
    await promisify(execFile)("sleep", [String((60 * UNIT) / 1000)]);
  },
  async syncSubprocess() {
    await null;
    execFileSync("sleep", [String((30 * UNIT) / 1000)]);
  },
};

async function prepare() {
  const services = spawn(process.execPath, [`${__dirname}/services.cjs`, String(UNIT)]);
  ports = String(await once(services.stdout, "data"))
    .split(" ")
    .map(Number);
  for (let i = 0; i < 5; i++) sockets.push(await connect());
  await Promise.all([overHttp, overFetch].flatMap((call) => sockets.map(() => call("ping"))));
  return services;
}

if (!isMainThread) {
  render();
} else {
  (async () => {
    const services = await prepare();
    for (const name of process.argv.slice(2)) await scenes[name]();
    for (const socket of sockets) socket.destroy();
    services.stdin.write("\n");
  })();
}
