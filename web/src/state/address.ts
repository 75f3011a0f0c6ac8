import { computed, signal } from "@preact/signals";
import { formatAddress, parseAddress, type Address, type Moment } from "../lib/address";
import type { View } from "../lib/documents";

const address = signal(parseAddress(location.search));
addEventListener("popstate", () => (address.value = parseAddress(location.search)));

/** The subject as a query for the API. A string, so that selecting a box does not change it. */
export const viewQuery = computed(() => formatAddress({ view: address.value.view }));
export const view = computed(() => parseAddress(viewQuery.value).view);
export const isDefaultView = computed(() => viewQuery.value === "?");
export const tabName = computed(() => address.value.tab);
export const selectedId = computed(() => address.value.box);
export const selectedMoment = computed(() => address.value.moment);
export const token = address.peek().token;

/** A change to the address. A setting of null is removed, and those not named stay. */
export type Move = Partial<Omit<Address, "token" | "settings">> & {
  settings?: Readonly<Record<string, string | null>>;
};

/** Settings with this prefix, such as the timeline's zoom, end with their subject. */
const OF_THE_SUBJECT = "view_";

/** A new subject opens in the graph, with nothing selected, unless the move says otherwise. */
function after(move: Move): Address {
  const now = address.value;
  const kept = Object.entries(now.settings).filter(
    ([key]) => !move.view || !key.startsWith(OF_THE_SUBJECT),
  );
  const settings = Object.entries({ ...Object.fromEntries(kept), ...move.settings }).filter(
    (entry): entry is [string, string] => entry[1] !== null,
  );
  const fresh = move.view && { tab: null, box: null, moment: null };
  return { ...now, ...fresh, ...move, settings: Object.fromEntries(settings) };
}

export function linkTo(move: Move): string {
  return formatAddress(after(move));
}

/** Back undoes a "push". */
export function go(move: Move, how: "push" | "replace" = "push"): void {
  const next = after(move);
  const link = formatAddress(next);
  if (link === formatAddress(address.peek())) return;
  history[`${how}State`](null, "", link);
  address.value = next;
}

export function openView(subject: View): void {
  go({ view: subject });
}

export function selectBox(box: number | null): void {
  go({ box, moment: null }, "replace");
}

export function selectMoment(moment: Moment): void {
  go({ box: null, moment }, "replace");
}

/** Reading it in a component or a computed follows its changes. */
export function setting(key: string): string | undefined {
  return address.value.settings[key];
}
