// Runs the files of browser/ in one Chromium. `node tests/browser.test.js sql` runs only sql.js.
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { launchBrowser } from "./harness.js";

const all = fs
  .readdirSync(new URL("browser", import.meta.url))
  .map((file) => path.parse(file).name);
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;

test("the viewer in Chromium", async (t) => {
  const browser = await launchBrowser();
  t.after(() => browser.close());
  for (const name of chosen) {
    const { default: run } = await import(`./browser/${name}.js`);
    await t.test(name, (suite) => run(suite, browser));
  }
});
