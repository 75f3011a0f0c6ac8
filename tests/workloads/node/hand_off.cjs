// Two tasks wake each other in turn. Prints the nanoseconds of one hand-off.
"use strict";

const COUNT = Number(process.argv[2] ?? 200_000);
const wakers = [null, null];

async function player(side) {
  for (let i = 0; i < COUNT / 2; i++) {
    await new Promise((resolve) => {
      wakers[side] = resolve;
      wakers[1 - side]?.();
    });
  }
  wakers[1 - side]();
}

const start = process.hrtime.bigint();
Promise.all([player(0), player(1)]).then(() =>
  console.log(`hand_off_ns ${(process.hrtime.bigint() - start) / BigInt(COUNT)}`),
);
