import assert from "node:assert/strict";
import { capture, drawn, openPage, serve, text } from "../harness.js";

async function openLocks(t, browser, name) {
  const { url } = await serve(t, capture(name).trace);
  const opened = await openPage(t, browser, `${url}&tab=locks`);
  await opened.page.locator(".lock-details").waitFor();
  return opened;
}

export default async function (suite, browser) {
  await suite.test("a lock has its histogram, its holder and its worst wait", async (t) => {
    const { page, faults } = await openLocks(t, browser, "server");
    const row = page.locator(".lock-table tr", { hasText: "catalog_lock" });
    await row.getByRole("button").press("Enter");
    await page.locator(".lock-details h2", { hasText: "catalog_lock" }).waitFor();
    assert.match(await text(page, ".lock-facts"), /Who held it[^]*on a timer[^]*look_up/);
    const counts = await page.locator(".lock-histogram td:nth-child(2)").allInnerTexts();
    const total = counts.reduce((sum, count) => sum + Number(count.replace(",", "")), 0);
    assert.match(await text(page, ".lock-details h2"), RegExp(` ${total.toLocaleString("en")} c`));

    const worst = await row.getByRole("link").innerText();
    await row.getByRole("link").click();
    await drawn(page);
    assert.equal(await text(page, ".total"), worst);
    assert.match(await text(page, "h1"), /thread handler/);
    await page.goBack();
    await page.locator(".lock-details h2", { hasText: "catalog_lock" }).waitFor();
    assert.deepEqual(faults, []);
  });

  await suite.test("a deadlock comes first, and the table sorts", async (t) => {
    const { page, faults } = await openLocks(t, browser, "deadlock");
    const cycle = await text(page, ".deadlock");
    assert.match(cycle, /teller .*ledger_lock, held by auditor/);
    assert.match(cycle, /auditor .*accounts_lock, held by teller/);

    // The kernel's own locks may happen to be contended too.
    const names = ["accounts_lock", "ledger_lock", "orphaned_lock"];
    const mutexes = async (order) => {
      await page.getByRole("button", { name: "lock", exact: true }).click();
      await page.locator(`th:first-child[aria-sort="${order}"]`).waitFor();
      const shown = await page.locator(".lock-table td:first-child").allInnerTexts();
      return shown.filter((name) => names.includes(name));
    };
    assert.deepEqual(await mutexes("ascending"), names);
    assert.deepEqual(await mutexes("descending"), [...names].reverse());

    await page
      .locator(".deadlock li", { hasText: /^\S+ \S+ teller/ })
      .getByRole("link")
      .click();
    await page.locator("h1", { hasText: "thread teller" }).waitFor();
    assert.deepEqual(faults, []);
  });
}
