// Where a finding leads, and which boxes it is about.
import type { Box, Finding, View } from "./documents";

/** What the command line would show, as a place in the page. */
export function evidenceOf({
  evidence,
}: Finding): { view: View } | { tab: string; settings?: { sql: string } } {
  const { command, arguments: words } = evidence;
  if (command === "sql") return { tab: "sql", settings: { sql: words[0] ?? "" } };
  if (command !== "path") return { tab: command };
  const flags = words.flatMap((word, i) =>
    word.startsWith("--") ? [[word.slice(2), words[i + 1] ?? ""] as const] : [],
  );
  return { view: Object.fromEntries(flags) };
}

/** Its worst instance, unless that is its evidence already. */
export function worstCaseOf({ evidence, delayed, start_ns, end_ns }: Finding): View | undefined {
  if (evidence.command === "path" || !delayed || delayed.outside || start_ns >= end_ns)
    return undefined;
  return { actor: delayed.id, from: start_ns, to: end_ns };
}

export function concerns(
  { resource, site, culprit, start_ns, end_ns }: Finding,
  box: Box,
): boolean {
  const places = [...box.activities, ...box.via];
  if (
    places.some((place) => (resource ? place.resource === resource : site && place.site === site))
  )
    return true;
  const holdsWorst = box.critical && box.start_ns < end_ns && start_ns < box.end_ns;
  return holdsWorst || (!!culprit && box.actor?.id === culprit.id);
}
