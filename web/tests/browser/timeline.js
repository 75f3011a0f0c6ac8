import assert from "node:assert/strict";
import { capture, drawn, named, openGraph, text } from "../harness.js";

const parameter = (page, name) => new URL(page.url()).searchParams.get(name);
const settled = (page) => page.locator('.lanes[aria-busy="false"]').waitFor();
const laneOf = (page, name) =>
  page.locator("[data-lane]").filter({ has: page.getByText(name, { exact: true }) });

async function fetched(page, route, query = "") {
  return page.evaluate((url) => fetch(url).then((reply) => reply.json()), `api/${route}?${query}`);
}

/** Where in the window a share of the time shown is, in a lane or, without one, on the axis. */
async function place(page, share, lane) {
  const plot = await page.locator(".lanes-plot").boundingBox();
  const row = lane ? await laneOf(page, lane).boundingBox() : { y: plot.y, height: 10 };
  return [plot.x + share * plot.width, row.y + row.height / 2];
}

async function drag(page, from, to) {
  await page.mouse.move(...from);
  await page.mouse.down();
  await page.mouse.move(...to, { steps: 2 });
  await page.mouse.up();
}

/** Does something, and returns the range that the address then settles on. */
async function zoomAfter(page, act) {
  const before = parameter(page, "view_time");
  await act();
  await page.waitForURL((url) => url.searchParams.get("view_time") !== before);
  await settled(page);
  return parameter(page, "view_time")?.split("-").map(Number);
}

/** Red minus blue, near the top of a lane: above zero for orange, and below for blue. */
function warmth(page, [x, y]) {
  return page.locator(".lanes-plot canvas").evaluate(
    (canvas, [left, top]) => {
      const corner = canvas.getBoundingClientRect();
      const area = [left - corner.x, top - corner.y - 6, 1, 1];
      const [red, , blue] = canvas.getContext("2d").getImageData(...area).data;
      return red - blue;
    },
    [x, y],
  );
}

export default async function (suite, browser) {
  const { page, faults } = await openGraph(suite, browser, capture("demo").trace);
  const { report, boxes } = await fetched(page, "graph");
  const whole = report.subject;
  const slow = boxes
    .filter((box) => box.name === "pricing-svc")
    .sort((a, b) => b.dur_ns - a.dur_ns)[0];
  const shareOf = (ns) => (ns - whole.start_ns) / report.duration_ns;
  const inSlowCall = (part) => shareOf(slow.start_ns + part * slow.dur_ns);
  await settled(page);

  await suite.test("it fits below the graph, with the path's actors first", async () => {
    const panel = await page.locator(".timeline").boundingBox();
    assert.ok(panel.height <= 150 && panel.y + panel.height <= 768, JSON.stringify(panel));
    await page.getByRole("button", { name: "Taller" }).click();
    await laneOf(page, "cart-svc").waitFor();
    await settled(page);
    const critical = await page
      .locator("[data-lane]")
      .evaluateAll((lanes) => lanes.map((lane) => "critical" in lane.dataset));
    assert.deepEqual(critical, [...critical].sort().reverse());
    assert.deepEqual(await page.locator(".lane-names .process span").allInnerTexts(), [
      "checkout",
      "services",
    ]);
  });

  await suite.test("a wait on the path is orange, and its waiter's is blue", async () => {
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      assert.ok((await warmth(page, await place(page, inSlowCall(0.8), "pricing-svc"))) > 50);
      assert.ok((await warmth(page, await place(page, inSlowCall(0.8), "pricing"))) < -50);
    }
    await page.mouse.move(...(await place(page, inSlowCall(0.8), "pricing-svc")));
    assert.match(await text(page, ".tooltip"), /timer wait[^]*query_database[^]*critical path/);
  });

  await suite.test("a click shows the segment, and a box marks its time", async () => {
    await page.mouse.click(...(await place(page, inSlowCall(0.8), "pricing-svc")));
    await page.locator(".details", { hasText: "query_database" }).waitFor();
    assert.match(parameter(page, "at"), new RegExp(`^${slow.actor.id}-`));

    await page.getByRole("button", { name: "Shorter" }).click();
    await page.keyboard.press("Escape");
    await named(page, "cart").dispatchEvent("click");
    const cart = boxes.find((box) => box.name === "cart");
    await page.waitForFunction(() => {
      const mark = document.querySelector(".mark.chosen")?.getBoundingClientRect();
      return mark && mark.bottom <= innerHeight + 1;
    });
    const mark = await page.locator(".mark.chosen").boundingBox();
    const [x, y] = await place(page, shareOf(cart.end_ns), "cart");
    assert.ok(Math.abs(mark.x + mark.width - x) < 2 && Math.abs(mark.y + mark.height / 2 - y) < 2);
    await page.keyboard.press("Escape");
    await page.getByRole("button", { name: "Taller" }).click();
    await laneOf(page, "pricing-svc").waitFor();
  });

  await suite.test("the wheel and the keys zoom and pan, and a reload keeps that", async () => {
    await page.mouse.move(...(await place(page, 0.5)));
    await page.keyboard.down("Control");
    const [start, end] = await zoomAfter(page, () => page.mouse.wheel(0, -300));
    await page.keyboard.up("Control");
    assert.ok(Math.abs((end - start) / report.duration_ns - 0.25) < 0.01);
    assert.ok(Math.abs(shareOf((start + end) / 2) - 0.5) < 0.01);

    await page.locator(".lanes-plot").focus();
    const later = await zoomAfter(page, () => page.keyboard.press("Shift+ArrowRight"));
    assert.ok(later[0] > start && later[1] - later[0] === end - start);
    const shown = await text(page, ".shown");
    await page.reload();
    await settled(page);
    assert.equal(await text(page, ".shown"), shown);

    await page.locator(".lanes-plot").focus();
    assert.equal(await zoomAfter(page, () => page.keyboard.press("0")), undefined);
    await page.keyboard.press("ArrowDown");
    await page.locator(".tooltip", { hasText: "thread checkout" }).waitFor();
    await page.keyboard.press("Enter");
    await page.locator(".details").waitFor();
    await page.keyboard.press("Escape");
  });

  await suite.test("a drag makes its range the subject, and Back undoes that", async () => {
    await drag(page, await place(page, inSlowCall(0.3)), await place(page, inSlowCall(0.7)));
    await page.locator("h1", { hasText: " from " }).waitFor();
    const length = parameter(page, "to") - parameter(page, "from");
    assert.ok(Math.abs(length / slow.dur_ns - 0.4) < 0.02, String(length));
    assert.match(await text(page, ".summary"), /pricing-svc/);

    await page.goBack();
    await drawn(page);
    await laneOf(page, "cart").waitFor();
    const cart = boxes.find((box) => box.name === "cart");
    await drag(page, await place(page, 0.9, "cart"), await place(page, 0.001, "cart"));
    await page.locator("h1", { hasText: "thread cart" }).waitFor();
    assert.equal(parameter(page, "actor"), String(cart.actor.id));
    await settled(page);
    assert.deepEqual(faults, []);
  });
}
