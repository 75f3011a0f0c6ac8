// This thread's buffer of marks, which the kernel side collects. With no recorder, nothing does.
"use strict";

const { writeSync } = require("fs");
const { hrtime } = process;

// As in bpf/runtime_records.h. The header is counted in 32-bit words.
const DESCRIPTOR = 0x77687900 + 6;
const MAGIC = 0x746961776879n;
const [TOTAL, BASE, FRAMES_ROOT, HEADER_WORDS] = [2, 4, 6, 18];
const CAPACITY = 16384;
// As in collector/runtimes/marks.h and node/vocabulary.h.
const [MARK_SIZE, TEXT_OFFSET] = [32, 2];
const Mark = {
  HELLO: 0,
  TEXT: 1,
  FRAME: 2,
  NAME: 3,
  SPAWN: 4,
  RENAME: 5,
  RUN: 6,
  SUSPEND: 7,
  END: 8,
  JOIN: 9,
  FAILED: 10,
};
const For = { FUTURE: 0, TURN: 1, CHILD: 2, TIMER: 3, NEXT_CALL: 4 };
const By = {
  NOTHING: 0,
  TASK: 1,
  CHILD: 2,
  TIMER: 3,
  STREAM: 4,
  SOCKET_REQUEST: 5,
  JOB: 6,
  MESSAGE: 7,
  LOOP: 8,
};

const MAX_TEXT = 600;
const MAX_NAMES = 50_000;
const MAX_TOTAL = 2 ** 30;
const WORD = 2 ** 32;

const bytes = Buffer.alloc(HEADER_WORDS * 4 + CAPACITY);
const words = new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
let next = HEADER_WORDS;
/** @type {Map<string, number>} */
const names = new Map();

/** Nanoseconds on CLOCK_MONOTONIC. */
function now() {
  const time = hrtime();
  return time[0] * 1e9 + time[1];
}

/** @param {number} length 0 says that the buffer is new */
function signal(length) {
  try {
    writeSync(DESCRIPTOR, bytes, 0, length);
  } catch (ignored) {
    // There is no such descriptor: the kernel side only watches the attempt.
  }
}

function flush() {
  signal(1);
  next = HEADER_WORDS;
  words[BASE] = words[TOTAL];
  if (words[TOTAL] > MAX_TOTAL) {
    words[TOTAL] = words[BASE] = 0;
    signal(0);
  }
}

function commit() {
  next += MARK_SIZE / 4;
  words[TOTAL] += MARK_SIZE;
  if (next === words.length) flush();
}

/** @type {(kind: number, how: number, number: number, ts: number, key: number, value: number) => void} */
function mark(kind, how, number, ts, key, value) {
  words[next] = kind | (how << 8);
  words[next + 1] = number;
  words[next + 2] = ts;
  words[next + 3] = ts / WORD;
  words[next + 4] = key;
  words[next + 5] = 0;
  words[next + 6] = value;
  words[next + 7] = value / WORD;
  commit();
}

/** @param {string} content for the next mark */
function text(content) {
  const data = Buffer.alloc(MAX_TEXT);
  const length = data.write(content);
  for (let start = 0; start < length; start += MARK_SIZE - TEXT_OFFSET) {
    words[next] = Mark.TEXT | (Number(start === 0) << 8);
    data.copy(bytes, next * 4 + TEXT_OFFSET, start, start + MARK_SIZE - TEXT_OFFSET);
    commit();
  }
}

/** @param {string} name @returns {number} how marks refer to it; 0 for no name */
function numberOf(name) {
  let number = names.get(name) ?? 0;
  if (!number && name && names.size < MAX_NAMES) {
    names.set(name, (number = names.size + 1));
    text(name);
    mark(Mark.NAME, 0, number, 0, 0, 0);
  }
  return number;
}

/** @param {boolean} running whether the stack may hold JavaScript frames */
function setRunning(running) {
  words[FRAMES_ROOT] = running ? 1 : 0;
}

function begin() {
  bytes.writeBigUInt64LE(MAGIC, 0);
  setRunning(true);
  mark(Mark.HELLO, 0, 0, 0, 0, 0);
  signal(0);
}

module.exports = { Mark, For, By, now, mark, text, numberOf, setRunning, flush, begin };
