// A process that answers over TCP and HTTP, each service after a delay of its own. It prints its
// two ports, and ends at any input.
"use strict";

const http = require("http");
const net = require("net");
const { setTimeout: sleep } = require("timers/promises");

const UNIT = Number(process.argv[2]);
const DELAYS = { profile: 8, cart: 12, pricing: 41, stock: 15, promos: 9, payment: 20, mail: 9 };
const PARALLEL = ["profile", "cart", "pricing", "stock", "promos"];

// The five start together, so that pricing is the last however busy the machine is.
const arrived = [];
function allHaveArrived() {
  return new Promise((resolve) => {
    if (arrived.push(resolve) === PARALLEL.length) arrived.splice(0).forEach((go) => go());
  });
}

async function queryDatabase(service) {
  if (PARALLEL.includes(service)) await allHaveArrived();
  await sleep((DELAYS[service] ?? 0) * UNIT);
}

async function pricingService(service, reply) {
  await queryDatabase(service);
  reply();
}

async function otherService(service, reply) {
  await queryDatabase(service);
  reply();
}

const answer = (service, reply) =>
  (service === "pricing" ? pricingService : otherService)(service, reply);

const lines = net.createServer((socket) => {
  socket.on("data", (line) => answer(line.toString().trim(), () => socket.write("done\n")));
});
const web = http.createServer((request, response) => {
  answer(request.url.slice(1), () => response.end("done\n"));
});
lines.listen(0, "127.0.0.1", () =>
  web.listen(0, "127.0.0.1", () => console.log(lines.address().port, web.address().port)),
);
process.stdin.on("data", () => process.exit()).on("end", () => process.exit());
