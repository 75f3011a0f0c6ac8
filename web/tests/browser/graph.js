import assert from "node:assert/strict";
import fs from "node:fs";
import {
  bundledTrace,
  capture,
  drawn,
  editedTrace,
  named,
  openGraph,
  openPage,
  serve,
  text,
} from "../harness.js";

const DEMO_SCALE = 10;
const SLOW_CALL_MS = 41;
const CHECKOUT = new URL("../../../demo/checkout.c", import.meta.url);
const SLEEP_LINE =
  1 +
  fs
    .readFileSync(CHECKOUT, "utf8")
    .split("\n")
    .findIndex((line) => line.includes("check(nanosleep("));

const slowCall = (page) => named(page, "pricing-svc", ".long[data-critical]");
const camera = (page) =>
  page.locator(".world").evaluate((world) => {
    const { a: k, e: x, f: y } = new DOMMatrix(getComputedStyle(world).transform);
    return { x, y, k };
  });

async function findsTheSlowCall({ page, faults }, leastMs, mostMs) {
  assert.match(await text(page, "h1"), /checkout/);
  assert.match(await text(page, ".summary"), /pricing-svc .*query_database/);
  const label = await slowCall(page).innerText();
  const [, number, unit] = /([\d.]+) (m?s)/.exec(label);
  const ms = Number(number) * (unit === "s" ? 1000 : 1);
  assert.ok(leastMs <= ms && ms <= mostMs, `${ms} ms is not within ${leastMs} to ${mostMs}`);
  assert.match(label, /for pricing/);
  for (const call of ["profile", "cart", "stock", "promos"]) {
    assert.match(await named(page, call, ":not([data-critical])").innerText(), /slack [\d.]+ m?s/);
    assert.equal(await named(page, `${call}-svc`, "[data-critical]").count(), 0);
  }

  await slowCall(page).click();
  const frame = page.locator(".stack li:not(.library):visible", { hasText: "query_database" });
  assert.match(await frame.innerText(), new RegExp(`checkout\\.c:${SLEEP_LINE}$`));
  await page.locator(".stack li.library:visible", { hasText: "nanosleep" }).first().waitFor();
  await page.locator(".stack li:visible", { hasText: "call_service" }).first().waitFor();
  assert.deepEqual(faults, []);
}

export default async function (suite, browser) {
  // A reload costs less than a new page, so the tests of the bundled capture share one.
  const shared = await openGraph(suite, browser, bundledTrace);
  const home = shared.page.url();
  const reopened = async () => {
    await shared.page.goto(home);
    await drawn(shared.page);
    return shared;
  };

  await suite.test("finds the slow call in the bundled capture", async () => {
    await findsTheSlowCall(shared, SLOW_CALL_MS, SLOW_CALL_MS + 1);
  });

  await suite.test("finds the slow call in a live capture", async (t) => {
    const { trace, printed } = capture("demo");
    const measuredMs = Number(/^pricing +([\d.]+) ms/m.exec(printed)[1]);
    await findsTheSlowCall(
      await openGraph(t, browser, trace),
      SLOW_CALL_MS * DEMO_SCALE,
      Math.ceil(measuredMs),
    );
  });

  await suite.test("shows every box whole and readable on the first screen", async () => {
    const { page } = await reopened();
    const graph = await page.evaluate(async () => (await fetch("api/graph")).json());
    const screen = await page.locator(".screen").boundingBox();
    // Short steps may share a box, which hides them and the edges between them.
    const isDrawn = async (selector) => (await page.locator(selector).count()) > 0;
    for (const { id, name, critical, dur_ns } of graph.boxes) {
      if (critical && dur_ns < graph.report.duration_ns / 50 && (await isDrawn(".box.run")))
        continue;
      const box = page.locator(`[data-node="${id}"]`);
      const { x, y, width, height } = await box.boundingBox();
      assert.ok(x >= 0 && x + width <= screen.width, name);
      assert.ok(y >= screen.y && y + height <= screen.y + screen.height, name);
      assert.match(await box.innerText(), new RegExp(`^${name}\\s[^]*\\d [nµm]?s`));
      assert.equal(await box.getAttribute("data-critical"), critical ? "true" : null);
    }
    assert.ok((await camera(page)).k >= 0.85);
    for (const { from, to, evidence } of graph.edges) {
      if ((await isDrawn(".box.run")) && !(await isDrawn(`[data-edge="${from}-${to}"]`))) continue;
      const dashes = await page
        .locator(`[data-edge="${from}-${to}"] polyline`)
        .evaluate((line) => getComputedStyle(line).strokeDasharray);
      assert.equal(dashes !== "none", evidence === "inferred");
    }
  });

  await suite.test("unfolds a box, keeps the view in the URL, and goes back", async () => {
    const { page, faults } = await reopened();
    const whole = await page.locator("[data-node]").count();
    await slowCall(page).click();
    await page.getByRole("link", { name: "Unfold" }).click();
    for (const action of [() => {}, () => page.reload()]) {
      await action();
      await page.locator("h1", { hasText: / from .* to / }).waitFor();
      assert.match(await text(page, ".total"), /^41\.\d ms$/);
      assert.ok((await named(page, "pricing-svc").count()) > 1);
      assert.equal(await named(page, "payment-svc").count(), 0);
    }
    await page.goBack();
    await page.locator(".details h2", { hasText: "pricing-svc" }).waitFor();
    assert.equal(await page.locator("[data-node]").count(), whole);

    await named(page, "stock").click();
    await page.getByRole("link", { name: "Why did this wait?" }).click();
    await named(page, "stock-svc", ".long[data-critical]").waitFor();
    assert.deepEqual(faults, []);
  });

  await suite.test("pans, zooms and fits", async () => {
    const { page } = await reopened();
    const first = await camera(page);
    const { x, y } = await slowCall(page).boundingBox();
    await page.mouse.move(x + 20, y + 20);
    await page.mouse.down();
    await page.mouse.move(x + 120, y + 70);
    await page.mouse.up();
    assert.equal(Math.round((await camera(page)).x - first.x), 100);
    assert.equal(await page.locator(".details").count(), 0, "a drag is no click");
    await page.keyboard.press("+");
    assert.ok((await camera(page)).k > first.k);
    await page.keyboard.press("0");
    assert.deepEqual(await camera(page), first);
  });

  await suite.test("selects with the keyboard", async () => {
    const { page } = await reopened();
    const selected = (id) => page.locator(`[data-node="${id}"][aria-pressed="true"]`).waitFor();
    await slowCall(page).focus();
    await page.keyboard.press("Enter");
    const first = Number(await slowCall(page).getAttribute("data-node"));
    await selected(first);
    await page.keyboard.press("ArrowRight");
    await selected(first + 1);
    await page.keyboard.press("Escape");
    await page.locator(".details").waitFor({ state: "detached" });
  });

  await suite.test("follows the system's light or dark scheme, or the switch", async () => {
    const { page } = await reopened();
    await page.emulateMedia({ colorScheme: "dark" });
    await page.getByRole("button", { name: "Light" }).waitFor();
    const red = () =>
      page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
    assert.ok((await red()) < 64);
    await page.emulateMedia({ colorScheme: "light" });
    await page.getByRole("button", { name: "Dark" }).waitFor();
    assert.ok((await red()) > 192);
    await page.getByRole("button", { name: "Dark" }).click();
    await page.reload();
    assert.ok((await red()) < 64);
  });

  await suite.test("keeps markup from a trace as text", async (t) => {
    const markup = "<img src=x><u>&amp;";
    const trace = editedTrace(
      t,
      `UPDATE _actors SET name = '${markup}' WHERE name = 'pricing-svc';
       UPDATE _frames SET function = '${markup}' WHERE function = 'query_database';
       UPDATE capture SET value = '${markup}' WHERE key = 'command'`,
    );
    const { page, faults } = await openGraph(t, browser, trace);
    await named(page, markup, ".long").click();
    for (const place of ["h1", ".summary", ".details h2", ".stack >> nth=0"])
      assert.ok((await text(page, place)).includes(markup), place);
    assert.equal(await page.locator("img, u").count(), 0);
    assert.deepEqual(faults, []);
  });

  await suite.test("lists a group's members, each with its own path", async () => {
    // The demo has too few calls to fold, so the answer is edited to hold a group of them.
    const { page } = await reopened();
    await page.route(
      "**/api/graph?*",
      async (route) => {
        const graph = await (await route.fetch()).json();
        const calls = graph.boxes.filter((box) => box.slack_ns !== null);
        Object.assign(calls[0], {
          name: "calls",
          kind: "group",
          count: calls.length,
          unfold: null,
          members: calls.map((call) => ({ ...call })),
        });
        await route.fulfill({ json: graph });
      },
      { times: 1 },
    );
    await page.reload();
    assert.match(await named(page, "calls").innerText(), /×4/);
    await named(page, "calls").click();
    await page.locator(".members").getByRole("link", { name: "cart" }).click();
    await named(page, "cart-svc", ".long[data-critical]").waitFor();
  });

  await suite.test("shows lost events with their times", async (t) => {
    const trace = editedTrace(
      t,
      `INSERT INTO gaps VALUES (10000000, 12500000, 1234);
       UPDATE capture SET value = 1234 WHERE key = 'lost_events'`,
    );
    const { page } = await openGraph(t, browser, trace);
    assert.match(await text(page, '[data-kind="lost-events"]'), /1,?234 events were lost/);
    assert.match(await text(page, '[data-kind="gaps"]'), /10\.00–12\.50 ms \(1,234 events\)/);
  });

  await suite.test("says that it is loading, and that a trace is empty", async (t) => {
    const trace = editedTrace(
      t,
      `DELETE FROM _spans; DELETE FROM _lives; DELETE FROM _requests; DELETE FROM request_groups;
       DELETE FROM capture WHERE key LIKE '%actor_id'`,
    );
    const { page } = await openPage(t, browser, (await serve(t, trace)).url);
    await page.getByRole("status").getByText("nothing to draw").waitFor();
    await page.route("**/api/graph?*", () => {});
    await page.reload();
    await page.getByRole("status").getByText("Following the critical path").waitFor();
  });

  await suite.test("explains a wrong token", async (t) => {
    const { url } = await serve(t, bundledTrace);
    const { page, response } = await openPage(t, browser, url.replace(/token=.*/, "token=wrong"));
    assert.equal(response.status(), 403);
    assert.match(await text(page, "body"), /open the whole URL that whywait printed/i);
  });

  await suite.test("explains a bad view and a stopped server", async (t) => {
    const { url, stop } = await serve(t, bundledTrace);
    const { page } = await openPage(t, browser, `${url}&actor=nobody`);
    await page.getByRole("alert").getByText("nobody").waitFor();
    await page.getByRole("link", { name: "Show the overview" }).click();
    await slowCall(page).click();
    await stop();
    await page.getByRole("link", { name: "Unfold" }).click();
    await page.getByRole("alert").getByText("the server does not answer").waitFor();
  });
}
