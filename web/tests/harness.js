// Starts whywait's server and Chromium for the browser tests.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const root = fileURLToPath(new URL("../..", import.meta.url));
export const build = path.resolve(root, process.env.WHYWAIT_BUILD ?? "build");
export const whywait = path.join(build, "whywait");
export const bundledTrace = path.join(root, "demo/checkout.db");

function findChromium() {
  const found = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) =>
      process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, name)),
    )
    .find((file) => fs.existsSync(file));
  const chosen = process.env.WHYWAIT_CHROMIUM ?? found;
  assert.ok(chosen, "Chromium is not on PATH: install it, or name it in WHYWAIT_CHROMIUM");
  return chosen;
}

export function launchBrowser() {
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}

export function temporaryFolder(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "whywait-viewer-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

export async function serve(t, trace, ...flags) {
  const server = spawn(whywait, ["serve", trace, "--port", "0", "--no-open", ...flags]);
  let complaints = "";
  server.stderr.on("data", (text) => (complaints += text));
  const closed = once(server, "close");
  const stop = () => {
    server.kill();
    return closed;
  };
  t.after(stop);
  const [url] = await Promise.race([
    once(readline.createInterface(server.stdout), "line"),
    closed.then(() => []),
  ]);
  assert.ok(url, `whywait serve ended: ${complaints}`);
  return { url, stop };
}

/** `faults` collects console errors, exceptions, and requests to anywhere but the server. */
export async function openPage(t, browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1366, height: 768 }, ...options });
  t.after(() => context.close());
  const page = await context.newPage();
  const faults = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  const { origin, pathname } = new URL(url);
  page.on("request", (request) => {
    const asked = new URL(request.url());
    if (asked.origin !== origin || (asked.protocol === "file:" && asked.pathname !== pathname))
      faults.push(asked.href);
  });
  const response = await page.goto(url);
  return { page, faults, response };
}

/** A copy of the bundled capture, changed by SQL, without the documents stored from the original. */
export function editedTrace(t, sql) {
  const trace = path.join(temporaryFolder(t), "trace.db");
  fs.writeFileSync(trace, fs.readFileSync(bundledTrace));
  const script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
  execFileSync("python3", ["-c", script, trace, `${sql}; DELETE FROM _summaries`]);
  return trace;
}

export const named = (page, name, selector = "") =>
  page.locator(`[data-node]${selector}`).filter({ has: page.getByText(name, { exact: true }) });
export const drawn = (page) => page.locator("[data-node]").first().waitFor();
export const text = (page, selector) => page.locator(selector).innerText();

export async function openGraph(t, browser, trace, options) {
  const opened = await openPage(t, browser, (await serve(t, trace)).url, options);
  await drawn(opened.page);
  return opened;
}

let captures = process.env.WHYWAIT_CAPTURES;

/** One of record.sh's captures, and what its workload printed. It is recorded when first needed. */
export function capture(name) {
  if (!captures) {
    captures = fs.mkdtempSync(path.join(os.tmpdir(), "whywait-captures-"));
    process.on("exit", () => fs.rmSync(captures, { recursive: true }));
  }
  const trace = path.join(captures, `${name}.db`);
  if (!fs.existsSync(trace))
    execFileSync(path.join(root, "web/tests/record.sh"), [build, captures, name], {
      stdio: "pipe",
    });
  return { trace, printed: fs.readFileSync(path.join(captures, `${name}.txt`), "utf8") };
}

/** The text of the file that a button saves. */
export async function downloaded(page, button) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: button }).click(),
  ]);
  return fs.readFileSync(await download.path(), "utf8");
}
