import { computed, signal } from "@preact/signals";
import { formatAddress, parseAddress, type Address } from "../lib/address";
import type { View } from "../lib/documents";

const address = signal(parseAddress(location.search));
addEventListener("popstate", () => (address.value = parseAddress(location.search)));

/** The query for the API. A string, so that selecting a box does not change it. */
export const viewQuery = computed(() => linkTo(address.value.view));
export const isDefaultView = computed(() => viewQuery.value === linkTo({}));
export const selectedId = computed(() => address.value.box);

export function linkTo(view: View): string {
  return formatAddress({ token: address.peek().token, view, box: null });
}

function go(next: Address, how: "pushState" | "replaceState"): void {
  history[how](null, "", formatAddress(next));
  address.value = next;
}

export function openView(view: View): void {
  go({ ...address.value, view, box: null }, "pushState");
}

export function selectBox(box: number | null): void {
  go({ ...address.value, box }, "replaceState");
}
