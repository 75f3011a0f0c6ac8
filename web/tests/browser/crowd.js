import assert from "node:assert/strict";
import { capture, openGraph, text } from "../harness.js";

export default async function (suite, browser) {
  const { page, faults } = await openGraph(suite, browser, capture("crowd").trace);
  const details = page.getByLabel("Details");
  const overview = await text(page, "h1");
  // The box that sums most: the callers, then ever smaller parts of them.
  const largest = async () => {
    const { boxes } = await page.evaluate(async () =>
      (await fetch(`api/graph${location.search}`)).json(),
    );
    const slept = (box) => box.activities.find(({ cause }) => cause === "timer")?.dur_ns ?? 0;
    return boxes
      .filter((box) => box.critical)
      .reduce((best, box) => (slept(box) > slept(best) ? box : best));
  };
  const select = async ({ id }) => {
    const url = new URL(page.url());
    url.searchParams.set("box", id);
    // It may share a box with other short ones, which only selecting it opens.
    await page.evaluate((link) => {
      history.replaceState(null, "", link);
      dispatchEvent(new PopStateEvent("popstate"));
    }, url.href);
    await page.locator(`[data-node="${id}"][aria-pressed="true"]`).waitFor();
  };
  const follow = async (link) => {
    const before = await page.locator("h1").elementHandle();
    await link.click();
    await before.waitForElementState("hidden");
    await page.locator("[data-node]").first().waitFor();
  };

  await suite.test("ranks a finding, with its remedy and its evidence", async () => {
    // Its kind and rank depend on how long the holders lacked a CPU.
    const { findings } = await page.evaluate(async () => (await fetch("api/report")).json());
    const rank = findings.findIndex(({ resource }) => resource === "ledger");
    assert.ok(rank >= 0, JSON.stringify(findings));
    for (const more of await page.getByRole("button", { name: /more findings/ }).all())
      await more.click();
    assert.deepEqual(
      await page.locator(".finding .kind").allTextContents(),
      findings.map(({ kind }) => kind),
    );
    const finding = page.locator(".finding").nth(rank);
    await finding.locator("summary").click();
    await finding.getByText(findings[rank].remedy).waitFor();
    await follow(finding.getByRole("link", { name: "Evidence" }));
    assert.notEqual(await text(page, "h1"), overview);
    assert.match(page.url(), /&from=.*&to=/);
    await page.goBack();
    await page.getByRole("heading", { name: overview, exact: true }).waitFor();
  });

  await suite.test("unfolds hundreds of callers down to one wait", async () => {
    assert.ok((await page.locator("[data-node]").count()) <= 40);
    let box = await largest();
    assert.ok(box.count > 9, `${box.count}`);
    await select(box);
    assert.ok((await details.locator(".members a").count()) > 9);
    for (let depth = 0; box.unfold; depth++) {
      assert.ok(depth < 6);
      await follow(details.getByRole("link", { name: "Unfold" }));
      await select((box = await largest()));
    }
    assert.deepEqual(
      box.activities.map(({ cause, count }) => [cause, count]),
      [["timer", 1]],
    );
    assert.match(await details.innerText(), /write_entry\s+crowd\.c:\d+/);
  });

  await suite.test("lists those who queued behind that wait", async () => {
    await details.getByRole("button", { name: "Who waited for this?" }).click();
    await page
      .locator(".waiters li", { hasText: /crowd \d+ join wait|caller \d+ lock wait/ })
      .first()
      .waitFor();
    assert.deepEqual(faults, []);
  });
}
