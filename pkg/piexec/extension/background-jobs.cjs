// Ends a bash call soon after its shell, and lets the jobs that it leaves run on. Pi alone would wait for as long
// as one of them prints, and then close their pipes, which kills them at their next line.
"use strict";

const { ChildProcess } = require("node:child_process");

/** How long output still counts once the shell has ended, in milliseconds. */
const lastOutputDelay = 500;

/** @param {import("node:stream").Readable} output */
function detach(output) {
  const discard = () => {
    output.removeAllListeners("data").resume();
    /** @type {{unref?: () => void}} */ (output).unref?.(); // It must not keep Pi from ending.
    return output;
  };
  const destroy = output.destroy.bind(output);
  output.destroy = (error) => (error || output.readableEnded ? destroy(error) : discard());
  setTimeout(() => setImmediate(discard), lastOutputDelay).unref(); // What is in the pipe already is read first.
}

// Pi has no hook for the process of a call, but it is the only child that gets a session of its own.
module.exports = function () {
  const prototype = /** @type {{spawn(options: {detached?: boolean}): unknown}} */ (/** @type {unknown} */ (ChildProcess.prototype));
  const { spawn } = prototype;
  /** @this {import("node:child_process").ChildProcess} */
  prototype.spawn = function (options) {
    if (options.detached) {
      this.once("exit", () => [this.stdout, this.stderr].forEach((output) => output && !output.readableEnded && detach(output)));
    }
    return spawn.call(this, options);
  };
};
