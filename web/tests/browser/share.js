import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import {
  downloaded,
  editedTrace,
  named,
  openGraph,
  openPage,
  temporaryFolder,
  text,
  whywait,
} from "../harness.js";

const MARKUP = "</script><u>&";

export default async function (suite, browser) {
  const trace = editedTrace(
    suite,
    `UPDATE _actors SET name = '${MARKUP}' WHERE name = 'payment-svc';
     UPDATE _actors SET name = 'bell' || char(7) WHERE name = 'receipt-svc'`,
  );
  const { page, faults } = await openGraph(suite, browser, trace, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const file = path.join(temporaryFolder(suite), "page.html");
  execFileSync(whywait, ["export", trace, "--format", "html", "-o", file]);
  await named(page, "pricing-svc", ".long").click();
  await page.getByText("Share", { exact: true }).click();

  await suite.test("copies the link, and downloads the page and the JSON", async () => {
    await page.getByText("Copy the link").click();
    await page.getByText("Copied.").waitFor();
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /\?token=\w+&box=\d+$/);
    const served = await page.evaluate(async () => (await fetch("api/graph")).json());
    assert.deepEqual(JSON.parse(await downloaded(page, "Download JSON")), served);
    const opening = (html) => html.slice(0, html.indexOf('{"view":{"'));
    assert.equal(
      opening(await downloaded(page, "Download HTML")),
      opening(fs.readFileSync(file, "utf8")),
    );
  });

  await suite.test("downloads plain SVG with every box and edge", async () => {
    const picture = await page.evaluate(
      (svg) => {
        const parsed = new DOMParser().parseFromString(svg, "image/svg+xml");
        const all = (selector) => [...parsed.querySelectorAll(selector)];
        return {
          tags: [...new Set(all("*").map((element) => element.tagName))].sort(),
          names: all("[data-node]").map((box) => box.querySelector("text").textContent),
          edges: all("polyline").length,
        };
      },
      await downloaded(page, "Download SVG"),
    );
    const names = await page.locator("[data-node] .name").allTextContents();
    assert.ok(names.includes(MARKUP));
    assert.deepEqual(picture, {
      tags: ["g", "path", "polyline", "rect", "svg", "text", "title"],
      names: names.map((name) => name.replace("\x07", "\ufffd")),
      edges: await page.locator("[data-edge]").count(),
    });
    assert.deepEqual(faults, []);
  });

  await suite.test("exports one file that opens and unfolds with no server", async (t) => {
    const { page, faults } = await openPage(t, browser, pathToFileURL(file).href, {
      offline: true,
    });
    await named(page, MARKUP, ".long").click();
    assert.match(await text(page, ".stack >> nth=0"), /query_database\s+checkout\.c:\d+/);
    await page.getByRole("link", { name: "Unfold" }).click();
    await page.locator(".total", { hasText: /^1\d\.\d ms$/ }).waitFor();
    await page.goBack();
    await named(page, "cart").click();
    await page.getByRole("link", { name: "Why did this wait?" }).click();
    await page.reload();
    await named(page, "cart-svc", ".long").waitFor();
    assert.deepEqual(faults, []);
  });
}
