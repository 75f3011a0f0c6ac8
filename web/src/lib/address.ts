// The page's query string holds all that is needed to show the same thing again.
import type { View } from "./documents";

/** One actor at one instant, which names one segment of its life. */
export interface Moment {
  actor: number;
  ns: number;
}

export interface Address {
  token: string | null;
  /** The subject. */
  view: View;
  /** Null for the graph. */
  tab: string | null;
  box: number | null;
  moment: Moment | null;
  /** Every other parameter: what a tab or the timeline wants to remember. */
  settings: Readonly<Record<string, string>>;
}

const VIEW_KEYS = ["actor", "request", "node", "walk_from", "walk_to", "from", "to", "unfold"];
const OWN_KEYS = ["token", "tab", "box", "at", ...VIEW_KEYS];

export function parseAddress(search: string): Address {
  const query = new URLSearchParams(search);
  const box = query.get("box") ?? "";
  const moment = /^(\d+)-(\d+)$/.exec(query.get("at") ?? "");
  return {
    token: query.get("token"),
    view: Object.fromEntries([...query].filter(([key]) => VIEW_KEYS.includes(key))),
    tab: query.get("tab"),
    box: /^\d+$/.test(box) ? Number(box) : null,
    moment: moment && { actor: Number(moment[1]), ns: Number(moment[2]) },
    settings: Object.fromEntries([...query].filter(([key]) => !OWN_KEYS.includes(key))),
  };
}

export function formatAddress(address: Partial<Address>): string {
  const { token, view = {}, tab, box, moment, settings = {} } = address;
  const entries = [
    ["token", token],
    ...VIEW_KEYS.map((key) => [key, view[key]] as const),
    ["tab", tab],
    ["box", box],
    ["at", moment && `${moment.actor}-${Math.round(moment.ns)}`],
    ...Object.entries(settings),
  ] as const;
  const query = new URLSearchParams();
  for (const [key, value] of entries)
    if (value !== null && value !== undefined) query.set(key, String(value));
  return `?${query.toString()}`;
}
