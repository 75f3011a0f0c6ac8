import assert from "node:assert/strict";
import { bundledTrace, capture, drawn, named, openPage, serve, text } from "../harness.js";

export default async function (suite, browser) {
  // The live demo's delays are ten times those of the bundled one.
  const { url } = await serve(suite, bundledTrace, "--baseline", capture("demo").trace);
  const { page, faults } = await openPage(suite, browser, url);
  await drawn(page);
  const slowCall = named(page, "pricing-svc", ".long");

  await suite.test("colours the graph by its change from a baseline", async () => {
    assert.match(await text(page, '[data-kind="baseline"]'), /an improvement/);
    assert.match(
      await page.locator(".remarks").textContent(),
      /−[\d.]+ m?s\s*shrank: pricing-svc waiting \(timer\)/,
    );
    assert.equal(await slowCall.getAttribute("data-trend"), "shrank");
    assert.match(await slowCall.innerText(), /▼ −[\d.]+ m?s/);
  });

  await suite.test(
    "predicts a speed-up, whose gain ends where the next call takes over",
    async () => {
      await slowCall.click();
      await page.getByText("What if it were faster?").click();
      const gainAt = async (place) => {
        await page.getByRole("slider").fill(String(place));
        const sentence = page.locator(".what-if [role=status]", {
          hasText: `With ${10 * place}% off`,
        });
        return Number(/: ([\d.]+) ms \(/.exec(await sentence.innerText())[1]);
      };
      const [half, whole] = [await gainAt(5), await gainAt(10)];
      assert.ok(18 < half && half < 23, `half of 41 ms is not ${half}`);
      assert.ok(half < whole && whole < 30, `41 ms less the next call's 15 is not ${whole}`);
      assert.match(await text(page, ".what-if"), /Then stock\S* takes over/);
    },
  );

  await suite.test("compares no subject but the default", async () => {
    await page.getByRole("link", { name: "Unfold" }).click();
    await page.locator("h1", { hasText: / from / }).waitFor();
    assert.equal(await page.locator('[data-trend], [data-kind="baseline"]').count(), 0);
    assert.deepEqual(faults, []);
  });
}
