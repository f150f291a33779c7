// What piloop adds to Pi. It is CommonJS, which Pi loads without compiling it first.
"use strict";

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
module.exports = function (pi) {
  require("./node-tools.cjs")(pi);
  require("./encodings.cjs")(pi);
  require("./overflow.cjs")(pi);
  require("./background-jobs.cjs")();
};
