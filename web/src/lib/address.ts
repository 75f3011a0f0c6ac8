// The page's query string holds all that is needed to show the same thing again.
import type { View } from "./documents";

export interface Address {
  token: string | null;
  view: View;
  box: number | null;
}

const VIEW_KEYS = ["actor", "walk_from", "walk_to", "from", "to", "unfold"];

export function parseAddress(search: string): Address {
  const query = new URLSearchParams(search);
  const box = query.get("box") ?? "";
  return {
    token: query.get("token"),
    view: Object.fromEntries([...query].filter(([key]) => VIEW_KEYS.includes(key))),
    box: /^\d+$/.test(box) ? Number(box) : null,
  };
}

export function formatAddress({ token, view, box }: Address): string {
  const query = new URLSearchParams();
  if (token !== null) query.set("token", token);
  for (const key of VIEW_KEYS) if (key in view) query.set(key, String(view[key]));
  if (box !== null) query.set("box", String(box));
  return `?${query.toString()}`;
}
