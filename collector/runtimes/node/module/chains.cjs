// Folds the promises that one job has made into chains, and gives each chain a task.
//
// V8 tells only that a promise was made, and which other it waits for. Calling an async function
// makes its result; an await makes a step, and returns to the caller. So a step that waits for the
// result of the function that made the step before it continues the same chain. A chain's
// innermost step is the one that really waits.
//
// A mistake here only draws the line between two tasks in the wrong place: who woke whom is
// observed, and does not depend on it.
"use strict";

const { For } = require("./marks.cjs");
const { Rank, Shape } = require("./sites.cjs");
const tasks = require("./tasks.cjs");

/** @typedef {InstanceType<typeof tasks.Task>} Task */

const MAX_SKIPPED = 16;

let lastSerial = 0;

/** What is known of one promise. */
class Link {
  serial = ++lastSerial;
  createdAt = 0;
  settledAt = 0;
  /** @type {Task | null} */
  settledBy = null;
  /** Steps that wait for it, and those of them that will run as whoever settles it. */
  waiters = 0;
  relays = 0;
  /** @type {Task[] | null} for a combinator's result: the tasks that have delivered to it */
  delivered = null;
  /** @type {Task | null} a task that ends by settling it, and has no name yet */
  resultOf = null;
  isTaken = false;

  /** @type {Link | null} what it waits for, if it is a step that has yet to run */
  parent = null;
  /** @type {import("./sites.cjs").Site | null} */
  site = null;
  /** @type {Task | null} */
  task = null;
  isRelay = false;
  /** @type {Link | null} the next step of its chain */
  outer = null;
  /** @type {Link | null} the result of the function or combinator that made it */
  result = null;

  isReady() {
    return this.parent !== null && this.parent.settledAt > 0;
  }

  waitKind() {
    return this.parent?.delivered ? For.CHILD : For.FUTURE;
  }

  stack() {
    return this.site?.stack ?? 0;
  }
}

/** @param {Link} step runs as the task that makes it ready, since it only passes a result on */
function makeRelay(step) {
  const parent = /** @type {Link} */ (step.parent);
  const { current } = tasks.state;
  step.isRelay = true;
  if (!parent.settledAt) {
    parent.relays++;
  } else if (current) {
    step.task = current;
    current.jobs++;
    current.errands++;
  }
}

// With no stack to tell by: Promise.all makes its result, then a step on each of its older inputs,
// and is then awaited.
/** @type {(made: Link[], at: number) => number} the index after its elements, or 0 */
function endOfElements(made, at) {
  let end = at + 1;
  while (end < made.length && (made[end].parent?.serial ?? Infinity) < made[at].serial) end++;
  const count = end - at - 1;
  return count > 2 || (count === 2 && made[end]?.parent === made[at]) ? end : 0;
}

/** @type {(made: Link[]) => void} */
function findElements(made) {
  let combinator = null;
  let presumedUntil = 0;
  for (let i = 0; i < made.length; i++) {
    const link = made[i];
    if (!link.parent && !link.settledAt) {
      combinator = link;
      presumedUntil = endOfElements(made, i);
    } else if (link.parent && !link.isRelay) {
      const isElement = link.site ? link.site.shape === Shape.ELEMENT : i < presumedUntil;
      if (isElement && combinator) {
        link.parent.isTaken = true;
        link.result = combinator;
        combinator.delivered ??= [];
        makeRelay(link);
      }
    }
  }
}

/** @param {Link} step */
function rankOf({ site }) {
  const rank = site?.frame?.rank ?? Rank.NONE;
  return site?.shape === Shape.AWAIT ? rank : Math.min(rank, Rank.PLACE);
}

class Chain {
  /** @type {Task | null} */
  task = null;
  /** @type {Chain | null} the one whose function called this one's */
  caller = null;

  /** @param {Link} step */
  constructor(step) {
    this.innermost = this.outermost = this.namer = step;
  }

  /** @param {Link} step */
  continuesWith(step) {
    const { outermost } = this;
    if (step.parent !== outermost && step.parent !== outermost.result) return false;
    // A named function is not hidden inside a caller that has no name worth showing.
    const isLesser = step.site?.shape === Shape.AWAIT && rankOf(step) < Rank.FUNCTION;
    return !(isLesser && rankOf(step) < rankOf(this.namer));
  }

  /** @param {Link} step */
  extend(step) {
    this.outermost = this.outermost.outer = step;
    const isBetter = step.site?.shape === Shape.AWAIT ? 1 : 0;
    if (!step.site || rankOf(step) + isBetter > rankOf(this.namer)) this.namer = step;
  }

  calledAt() {
    return Math.min((this.outermost.result ?? this.innermost).createdAt, this.innermost.createdAt);
  }

  name() {
    const { site } = this.namer;
    if (!site?.frame) return "";
    return site.shape === Shape.AWAIT ? site.frame.name : `then in ${site.frame.name}`;
  }

  /** @param {Task} task */
  giveTo(task) {
    /** @type {Link | null} */
    let step = this.innermost;
    for (; step; step = step.outer) {
      step.task = task;
      task.jobs++;
    }
    this.outermost.outer = /** @type {Link | null} */ (task.awaiting);
    task.awaiting = this.innermost;
  }
}

/** @param {Link} link */
function mayBeResult({ settledAt, delivered, site }) {
  return !settledAt && !delivered && site?.shape !== Shape.THEN && site?.shape !== Shape.ELEMENT;
}

// Functions that returned a promise without awaiting it may have left their results on top.
/** @type {(results: Link[], step: Link) => Link | null} that of the function that made `step` */
function takeResult(results, step) {
  const maker = step.site?.frame;
  const lowest = Math.max(0, results.length - MAX_SKIPPED);
  const awaited = maker ? -1 : results.indexOf(/** @type {Link} */ (step.parent), lowest);
  for (let i = awaited < 0 ? results.length : awaited; i-- > lowest;) {
    const { isTaken, site } = results[i];
    const origin = site?.shape === Shape.AWAIT ? site.frame : null;
    const differs =
      maker && origin && (maker.function !== origin.function || maker.file !== origin.file);
    if (!isTaken && !differs) return results.splice(i)[0];
  }
  return null;
}

/** @type {(made: Link[]) => Chain[]} */
function findChains(made) {
  const chains = [];
  /** @type {Link[]} results of the functions that have yet to return */
  const results = [];
  let chain = null;
  for (const link of made) {
    const { parent } = link;
    if (!parent && mayBeResult(link)) results.push(link);
    if (!parent || link.isRelay) continue;
    parent.isTaken = true;
    while (results.length > 0 && results[results.length - 1].isTaken) results.pop();
    // What looked like an await was a `then`, if it is itself waited for.
    if (parent === chain?.outermost) link.result = parent.result;
    if (link.site?.shape !== Shape.THEN) link.result ??= takeResult(results, link);
    if (chain?.continuesWith(link)) chain.extend(link);
    else chains.push((chain = new Chain(link)));
  }
  return chains;
}

/** @param {Chain} chain @returns {Task} a new one, announced after that of its caller */
function spawn(chain) {
  if (chain.task) return chain.task;
  const parent = chain.caller ? spawn(chain.caller) : tasks.state.current;
  const task = (chain.task = new tasks.Task());
  const { result } = chain.outermost;
  task.rank = rankOf(chain.namer);
  task.run = tasks.state.run;
  if (!task.rank && result) result.resultOf = task;
  chain.giveTo(task);
  tasks.spawn(task, chain.name(), parent, chain.calledAt());
  return task;
}

// An async function runs inside its caller until its first await.
/** @param {Chain[]} chains in the order in which they returned */
function fork(chains) {
  tasks.keepCall();
  let caller = null;
  for (let i = chains.length; i--;) {
    const chain = chains[i];
    while (caller && caller.calledAt() > chain.calledAt()) caller = caller.caller;
    chain.caller = caller;
    caller = chain;
  }
  for (const chain of chains) {
    const task = spawn(chain);
    tasks.resume(task, null, 0, chain.calledAt() + 1);
    tasks.suspend(task, chain.outermost.createdAt + 2);
  }
}

/** @type {(chain: Chain, task: Task) => boolean} */
function outshines(chain, task) {
  return task.rank > 0 && rankOf(chain.namer) > task.rank && chain.outermost.result !== null;
}

/**
 * @param {Link[]} made in order
 * @param {Task | null} resumed the task that goes on with the last of them, if that is a step
 */
function fold(made, resumed) {
  const last = made[made.length - 1];
  if (made.length > 2) findElements(made);
  const chains = findChains(made);
  const own = chains.length > 0 ? chains[chains.length - 1] : null;
  if (resumed && own?.outermost === last && !outshines(own, resumed)) {
    own.giveTo(resumed);
    chains.pop();
  }
  if (chains.length > 0) fork(chains);
}

module.exports = { Link, makeRelay, fold };
