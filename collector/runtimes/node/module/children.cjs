// Node fails to start if it cannot read a file that NODE_OPTIONS requires. So a child that asks for
// the permission model, or for another root, does not get the module.
"use strict";

// As in launch.c.
const SANDBOX_FLAG =
  /--(experimental-)?permission(?![\w-])|(^|[\s/])(chroot|bwrap|nsenter|firejail|proot)(\s|$)/;
const OUR_OPTION = /--require=\S*\/whywait-preload\.cjs ?/;

/** @param {unknown} list */
function strings(list) {
  return Array.isArray(list) ? list.filter((word) => typeof word === "string") : [];
}

/** @param {unknown[]} lists among them a child's arguments and environment */
function removeOption(lists) {
  const isOptions = (/** @type {string} */ word) => word.startsWith("NODE_OPTIONS=");
  const environment = /** @type {string[] | undefined} */ (
    lists.findLast((list) => strings(list).some(isOptions))
  );
  if (!environment) return;
  const at = environment.findIndex(isOptions);
  const words = lists.flatMap((list) => (list === environment ? environment[at] : strings(list)));
  if (!words.some((word) => SANDBOX_FLAG.test(word))) return;
  environment[at] = environment[at].replace(OUR_OPTION, "");
}

/** @param {{spawn?: Function}} handle of a child process that is about to be started */
function spareSandboxedChild(handle) {
  const { spawn } = handle;
  Object.defineProperty(handle, "spawn", {
    configurable: true,
    /** @param {Record<string, unknown>[]} given one object of options, or each by itself */
    value(...given) {
      delete handle.spawn;
      removeOption(given.length === 1 ? [given[0].args, given[0].envPairs] : given);
      return spawn?.apply(this, given);
    },
  });
}

module.exports = { spareSandboxedChild };
