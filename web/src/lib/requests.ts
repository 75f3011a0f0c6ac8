// The documents of /api/requests, /api/groups and /api/latencies, and the geometry of their plot.
import type { Actor, View } from "./documents";
import { counted, duration, interval } from "./format";

export interface Request {
  id: number;
  start_ns: number;
  dur_ns: number;
  queued_ns: number | null;
  actor: Actor | null;
  connection: string | null;
}

/** Where some requests' time went, on average. */
export interface Profile {
  count: number;
  /** How many of them the means are of. */
  walked: number;
  mean_ns: number;
  parts: { text: string; mean_ns: number }[];
}

export interface Group {
  /** Null for the lives of the tasks of that name. */
  id: number | null;
  name: string;
  count: number;
  unanswered: number;
  p50_ns: number | null;
  p99_ns: number | null;
  max_ns: number | null;
  slowest: Request[];
  typical: Profile | null;
  slow: Profile | null;
  contrast: string | null;
  notes: { kind: string; text: string }[];
}

export interface Requests {
  groups: Group[];
}

export interface Groups {
  groups: { id: number; name: string; count: number }[];
  tasks: { name: string; count: number }[];
}

/** Requests of about the same start and duration. Its id and times are the slowest's. */
export interface Bin {
  column: number;
  row: number;
  count: number;
  id: number;
  start_ns: number;
  dur_ns: number;
}

export interface Latencies {
  subject_key: "request" | "actor";
  start_ns: number;
  end_ns: number;
  column_ns: number;
  rows: { from_ns: number; to_ns: number }[];
  bins: Bin[];
}

export const viewOfBin = (plot: Latencies, bin: Bin): View => ({ [plot.subject_key]: bin.id });

/** From 0 at the bottom of the plot to 1 at its top. The rows are equally tall. */
export function heightOf({ rows }: Latencies, ns: number): number {
  const index = rows.findIndex((row) => ns < row.to_ns);
  const row = rows[index];
  if (!row) return 1;
  return (index + Math.max(ns - row.from_ns, 0) / (row.to_ns - row.from_ns)) / rows.length;
}

/** Round durations for the axis, at least `apart` of its height from each other. */
export function durationTicks(plot: Latencies, apart: number): number[] {
  const [low, high] = [plot.rows[0]?.from_ns ?? 0, plot.rows.at(-1)?.to_ns ?? 0];
  const powers = Array.from({ length: 16 }, (_, exponent) => 10 ** exponent);
  const marks: number[] = [];
  // The roundest come first, and the others fill what room they leave.
  for (const digit of [1, 5, 2, 3, 7, 4, 1.5, 6, 8, 9]) {
    for (const ns of powers.map((power) => digit * power).filter((ns) => low <= ns && ns < high)) {
      const isClear = (mark: number) =>
        Math.abs(heightOf(plot, mark) - heightOf(plot, ns)) >= apart;
      if (marks.every(isClear)) marks.push(ns);
    }
  }
  return marks;
}

/** Each row that has requests, as one bin. */
export function histogramOf(plot: Latencies): Bin[] {
  const rows = new Map<number, Bin>();
  for (const bin of plot.bins) {
    const sum = rows.get(bin.row);
    const slowest = sum && sum.dur_ns >= bin.dur_ns ? sum : bin;
    rows.set(bin.row, { ...slowest, count: bin.count + (sum?.count ?? 0) });
  }
  return [...rows.values()].sort((a, b) => b.row - a.row);
}

export function describeBin(plot: Latencies, bin: Bin): string[] {
  const name = `${plot.subject_key} ${bin.id}, ${duration(bin.dur_ns)}`;
  const when = interval(bin.start_ns, bin.start_ns + bin.dur_ns);
  const row = plot.rows[bin.row];
  if (bin.count === 1 || !row) return [name, when, "Click to explain it"];
  return [
    `${counted(bin.count, "request")} of ${duration(row.from_ns)} to ${duration(row.to_ns)}`,
    `Click to explain the slowest: ${name}`,
  ];
}
