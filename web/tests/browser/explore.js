import assert from "node:assert/strict";
import { bundledTrace, named, openGraph, text } from "../harness.js";

export default async function (suite, browser) {
  const { page, faults } = await openGraph(suite, browser, bundledTrace);
  const details = page.getByLabel("Details");
  const slowCall = named(page, "pricing-svc", ".long");
  const subjectIs = (pattern) => page.locator("h1", { hasText: pattern }).waitFor();

  await suite.test("finds boxes by their stacks, and threads that have no box", async () => {
    await page.keyboard.press("/");
    await page.keyboard.type("Query_Data");
    await page.locator("[data-faded]").first().waitFor();
    assert.equal(await slowCall.getAttribute("data-faded"), null);
    await page.keyboard.press("Enter");
    await details.getByRole("heading", { name: "pricing-svc", exact: true }).waitFor();
    assert.equal(await page.locator("[data-faded]").count(), 0);

    await page.getByRole("combobox", { name: "Search" }).fill("promos-s");
    await page.getByRole("option", { name: /^thread promos-svc/ }).click();
    await subjectIs(/^thread promos-svc/);
    await page.getByRole("combobox", { name: "Search" }).fill("checkout.c");
    await page.getByRole("option", { name: /All waits/ }).click();
    await page.locator(".results").getByText("query_database").first().waitFor();
    await page.goBack();
    await page.goBack();
  });

  await suite.test("shows who spawned a box's actor, and its raw events", async () => {
    await slowCall.click();
    await details.getByText("Raw events").click();
    assert.match(await text(page, ".events"), /suspend\s+timer[^]*wake[^]*send\s+pricing/);
    assert.match(await details.innerText(), /Spawned by\s+services/);
  });

  await suite.test("goes forward to who waited, and back to why", async () => {
    await slowCall.click();
    await page.keyboard.press("o");
    await page.getByLabel("Waiters").getByRole("link", { name: "pricing", exact: true }).click();
    await subjectIs(/^thread pricing .* from /);
    await slowCall.waitFor();

    await page.getByRole("link", { name: "Overview" }).click();
    await subjectIs(/checkout$/);
    // The very last steps follow the wait for the last call, and no other.
    await page.locator("[data-node][data-critical]").last().click();
    await page.getByRole("link", { name: "Why did this wait?" }).click();
    await subjectIs(/^thread checkout .* from /);
    await named(page, "receipt-svc", ".long").waitFor();
    assert.equal(await named(page, "payment-svc").count(), 0);
  });

  await suite.test(
    "shows a moment's segment, with the waiter's and the waker's stacks",
    async () => {
      const sql = `select actor_id || '-' || (start_ns + 1) from waits
                 where cause = 'socket' and site like 'call_service%' order by dur_ns desc`;
      const answer = await page.request.get(new URL("api/query", page.url()).href, {
        params: { sql },
      });
      await page.goto(new URL(`?at=${(await answer.json()).rows[0][0]}`, page.url()).href);
      await details.getByText("Woken by").waitFor();
      assert.match(
        await details.innerText(),
        /Waiter pricing[^]*call_service\s+checkout\.c:\d+[^]*Woken by pricing-svc[^]*serve/,
      );
      assert.deepEqual(faults, []);
    },
  );
}
