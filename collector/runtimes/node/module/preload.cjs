// whywait names this file in NODE_OPTIONS, so every version of Node must be able to parse it.
"use strict";

var OLDEST = 20;
var NEWEST = 26;

var versions = process.versions;
var major = parseInt(versions.node, 10);
try {
  if (major >= OLDEST && major <= NEWEST && !versions.bun && !versions.deno) {
    require("./observer.cjs").install();
  }
} catch (ignored) {
  // The recorder notices the silence, and tells the user.
}

/** @param {NodeJS.Module} loaded */
function forget(loaded) {
  delete require.cache[loaded.filename];
  loaded.children.forEach(forget);
}
forget(module);
