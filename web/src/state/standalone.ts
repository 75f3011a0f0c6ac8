// A page from `whywait export --format html` holds its documents, and has no server.
import { formatAddress } from "../lib/address";
import type { Capture, Graph, View } from "../lib/documents";
import { parseForShowing } from "../lib/format";

const text = document.getElementById("documents")?.textContent;
const embedded = text
  ? (parseForShowing(text) as { capture: Capture; graphs: { view: View; graph: Graph }[] })
  : undefined;
const graphs = new Map(embedded?.graphs.map(({ view, graph }) => [formatAddress({ view }), graph]));

export const isStandalone = embedded !== undefined;

export function canOpen(view: View): boolean {
  return !isStandalone || graphs.has(formatAddress({ view }));
}

export function embeddedDocument(route: string, view: View): unknown {
  const found = { capture: embedded?.capture, graph: graphs.get(formatAddress({ view })) }[route];
  if (!found) throw new Error("this file does not hold that view; whywait serve has them all");
  return found;
}
