// Keeps a value on an object in a private field, which no reflection or inspection can find, and
// which costs far less than a WeakMap.
"use strict";

class Itself {
  /** @param {object} object becomes `this` for the subclass */
  constructor(object) {
    return object;
  }
}

/** @template T @returns {{get(object: object): T | undefined, set(object: object, value: T): void}} */
function newStamp() {
  return class Stamp extends Itself {
    /** @type {T | undefined} */
    #value;

    /** @param {object} object */
    static get(object) {
      return #value in object ? object.#value : undefined;
    }

    /** @param {object} object @param {T} value */
    static set(object, value) {
      (#value in object ? object : new Stamp(object)).#value = value;
    }
  };
}

module.exports = { newStamp };
