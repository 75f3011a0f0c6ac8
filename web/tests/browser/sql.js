import assert from "node:assert/strict";
import { bundledTrace, downloaded, named, openGraph, text } from "../harness.js";
import { importLib } from "../source.js";

const { EXAMPLES } = await importLib("queries");
const ENDLESS =
  "with recursive c(n) as (select 1 union all select n from c) select count(*) from c";

export default async function (suite, browser) {
  const { page, faults } = await openGraph(suite, browser, bundledTrace);
  const editor = page.getByLabel("SQL query");
  const heading = (name) => page.locator(".results").getByText(name, { exact: true }).waitFor();
  const run = async (sql) => {
    await editor.fill(sql);
    await page.keyboard.press("Control+Enter");
  };
  await page.getByRole("link", { name: "SQL", exact: true }).click();

  await suite.test("completes tables and columns, and explains them", async () => {
    const complete = async (start, word) => {
      await page.keyboard.type(start);
      await page.getByRole("option", { name: word, selected: true }).click();
    };
    await editor.fill("select 1, * from ");
    await complete("critical_p", /^critical_path/);
    await complete(" order by dur_", /^dur_ns/);
    await page.keyboard.type(" / 1 desc");
    assert.equal(
      await editor.innerText(),
      "select 1, * from critical_path order by dur_ns / 1 desc",
    );
    await page.getByRole("button", { name: "Run" }).click();
    await heading("node_id");
    assert.match(await text(page, ".results tbody tr >> nth=0"), /41\.\d ms.*pricing-svc.*timer/s);
    await page.locator(".reference").getByText("waits", { exact: true }).click();
    await page.getByText("The system call that blocked").waitFor();
  });

  await suite.test("links ids into the graph, and Back returns to the rows", async () => {
    await run(
      "select w.id as wait, w.id, a.id as who from waits w join actors a on a.id = actor_id where a.name = 'pricing' and cause = 'socket' order by dur_ns desc limit 1",
    );
    await heading("who");
    for (const place of [0, 1]) {
      assert.equal(await page.locator(".results a").count(), 2);
      await page.locator(".results a").nth(place).click();
      await named(page, "pricing-svc", ".long").waitFor();
      assert.match(await text(page, "h1"), /^thread pricing /);
      await page.goBack();
      await heading("who");
    }
    assert.match(await editor.innerText(), /as wait/);
  });

  await suite.test("has examples that run", async () => {
    for (const [title, sql] of Object.entries(EXAMPLES)) {
      const response = await page.request.get(new URL("api/query", page.url()).href, {
        params: { sql },
      });
      assert.ok(response.ok(), `${title}: ${await response.text()}`);
    }
    await page.getByRole("link", { name: "Who wakes whom" }).click();
    await heading("waited_ns");
    assert.equal(await editor.innerText(), EXAMPLES["Who wakes whom"]);
  });

  await suite.test("shows text as text, and downloads CSV that holds no formula", async () => {
    await run("select '=1+1' as formula, '<u>é</u>' as markup, -2 as n, null as none");
    await heading("<u>é</u>");
    assert.equal(
      await downloaded(page, "Download CSV"),
      "formula,markup,n,none\n'=1+1,<u>é</u>,-2,\n",
    );
    assert.deepEqual(faults, []);
  });

  await suite.test("cancels a query, and explains one that fails", async () => {
    await run(ENDLESS);
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.getByText("Cancelled.").waitFor();
    await run("drop table capture");
    await page.getByRole("alert").getByText("read-only").waitFor();
  });
}
