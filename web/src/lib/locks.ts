// The document of /api/locks, as docs/locks.md describes it, and the columns of its table.
import type { Actor, Frame, View } from "./documents";
import { duration } from "./format";

export interface LockRow {
  name: string;
  type: string;
  instances: number;
  tries: number | null;
  collisions: number;
  collision_pct: number | null;
  wait_ns: number;
  duration_pct: number | null;
  path_ns: number;
  max_ns: number | null;
  avg_ns: number | null;
  held_ns: number | null;
}

export interface LockWait {
  actor: Actor;
  start_ns: number;
  dur_ns: number;
  site: string | null;
  stack: Frame[];
}

export interface Bucket {
  from_ns: number;
  to_ns: number;
  collisions: number;
  wait_ns: number;
}

export interface Lock extends LockRow {
  histogram: Bucket[];
  worst: (LockWait & { ended: boolean }) | null;
  sites: LockRow[];
  addresses: LockRow[];
  holders: { text: string; wait_ns: number; stack: Frame[] }[];
}

export type Hang = LockWait & { text: string };

export interface Locks {
  subject: { label: string };
  omitted: number;
  locks: Lock[];
  hangs: Hang[];
  deadlocks: { headline: string; waits: Hang[] }[];
  notes: { kind: string; text: string }[];
}

export interface Column {
  key: keyof LockRow;
  title: string;
  meaning: string;
  /** Only for numbers. */
  format?: (value: number) => string;
}

const count = (value: number) => value.toLocaleString("en");
const share = (value: number) => (value > 0 && value < 0.1 ? "<0.1%" : `${value.toFixed(1)}%`);
const column = (key: Column["key"], title: string, meaning: string, format?: Column["format"]) => ({
  key,
  title,
  meaning,
  format,
});

export const COLUMNS: readonly Column[] = [
  column("name", "lock", "Its symbol, or where it was waited for"),
  column("type", "type", "The kind of lock"),
  column("path_ns", "on path", "Time of the critical path under waits for it", duration),
  column("wait_ns", "waited", "The sum of every wait for it", duration),
  column("duration_pct", "of duration", "That sum against the time covered", share),
  column("collisions", "collisions", "Times that it had to be waited for", count),
  column("tries", "tries", "Every attempt to take it", count),
  column("collision_pct", "collided", "Collisions against tries", share),
  column("avg_ns", "mean wait", "The mean of the waits", duration),
  column("max_ns", "worst wait", "The longest wait", duration),
  column("held_ns", "held", "The sum of the times that it was held", duration),
  column("instances", "instances", "Locks that share this name", count),
];

export function cellText(row: LockRow, { key, format }: Column): string {
  const value = row[key];
  return typeof value === "number" && format ? format(value) : String(value ?? "–");
}

/** What was not measured comes last in either direction. Ties keep their order. */
export function sorted<Row extends LockRow>(rows: Row[], key: keyof LockRow, rising: boolean) {
  return [...rows].sort(({ [key]: a }, { [key]: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const order = typeof a === "string" ? a.localeCompare(String(b)) : a - Number(b);
    return rising ? order : -order;
  });
}

export function viewOfWait({ actor, start_ns, dur_ns }: LockWait): View {
  return { actor: actor.id, from: start_ns, to: start_ns + Math.max(dur_ns, 1) };
}
