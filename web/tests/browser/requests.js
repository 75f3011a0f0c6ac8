import assert from "node:assert/strict";
import { capture, drawn, openPage, serve, text } from "../harness.js";

const REQUESTS = 1200;
const parameter = (page, name) => new URL(page.url()).searchParams.get(name);
const plotted = (page) => page.locator('.latencies[aria-busy="false"] li').first().waitFor();

/** The topmost of the plot's orange dots, in the window. */
function highestDot(page) {
  return page.locator(".latency-plot canvas").evaluate((canvas) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const index = data.findIndex((red, i) => i % 4 === 0 && red - data[i + 2] > 60) / 4;
    const corner = canvas.getBoundingClientRect();
    return [corner.x + (index % width), corner.y + Math.floor(index / width)];
  });
}

export default async function (suite, browser) {
  const { url } = await serve(suite, capture("server").trace);
  const { page, faults } = await openPage(suite, browser, url);
  await page.getByRole("link", { name: "Requests", exact: true }).click();
  await plotted(page);

  await suite.test("slow requests stand beside typical ones", async () => {
    assert.match(
      await text(page, ".latencies"),
      new RegExp(`${REQUESTS.toLocaleString("en")} req`),
    );
    assert.match(await text(page, '[aria-label="Slow"]'), /on a timer/);
    assert.doesNotMatch(await text(page, '[aria-label="Typical"]'), /on a timer/);
  });

  await suite.test("a click on a dot opens that request's graph", async () => {
    await page.mouse.move(...(await highestDot(page)));
    const [, id, time] = /request (\d+), ([\d.]+ m?s)/.exec(await text(page, ".tooltip"));
    assert.ok(time.endsWith(" s") || parseFloat(time) > 25, time);
    await page.mouse.down();
    await page.mouse.up();
    await drawn(page);
    assert.equal(parameter(page, "request"), id);
    assert.equal(await text(page, ".total"), time);
    await page.goBack();
    await plotted(page);
  });

  await suite.test("a drag zooms, and the histogram follows", async () => {
    const { x, y, width } = await page.locator(".latency-plot").boundingBox();
    await page.mouse.move(x + width / 2, y + 50);
    await page.mouse.down();
    await page.mouse.move(x + width, y + 50, { steps: 2 });
    await page.mouse.up();
    await page.getByRole("button", { name: "Show all" }).waitFor();
    await plotted(page);
    const shown = Number(
      /([\d,]+) request/.exec(await text(page, ".latencies"))[1].replace(",", ""),
    );
    assert.ok(shown > 0 && shown < REQUESTS, String(shown));
    const bars = await page
      .locator(".latency-histogram a")
      .evaluateAll((links) => links.map((link) => parseInt(link.title.replace(",", "")) || 1));
    assert.equal(
      bars.reduce((sum, count) => sum + count),
      shown,
    );
  });

  await suite.test("threads of one name can stand for requests", async () => {
    await page
      .getByRole("combobox", { name: "Requests" })
      .selectOption({ label: "client: 4 lives" });
    await page.locator(".latencies", { hasText: ": 4 requests" }).waitFor();
    await page.locator(".slowest a").first().press("Enter");
    await page.locator("h1", { hasText: "thread client" }).waitFor();
    assert.deepEqual(faults, []);
  });
}
