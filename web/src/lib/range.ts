// A stretch of time that is zoomed and panned, and the marks on its axis. Times are nanoseconds.

export interface Range {
  start: number;
  end: number;
}

const SHORTEST_NS = 100;
const UNITS = ["ns", "µs", "ms", "s"];

export const lengthOf = ({ start, end }: Range) => end - start;
export const timeAt = (range: Range, share: number) => range.start + share * lengthOf(range);
export const shareAt = (range: Range, ns: number) => (ns - range.start) / lengthOf(range);
export const clamp = (value: number, least: number, most: number) =>
  Math.max(least, Math.min(most, value));

/** Whole nanoseconds within the bounds, keeping its length if that fits. */
export function within(range: Range, bounds: Range): Range {
  const length = Math.round(Math.min(Math.max(lengthOf(range), SHORTEST_NS), lengthOf(bounds)));
  const start = Math.round(clamp(range.start, bounds.start, bounds.end - length));
  return { start, end: start + length };
}

/** The time at `share` of the range stays where it is. */
export function zoomed(range: Range, factor: number, share = 0.5): Range {
  const length = Math.max(lengthOf(range) / factor, SHORTEST_NS);
  const start = timeAt(range, share) - share * length;
  return { start, end: start + length };
}

export function panned(range: Range, share: number): Range {
  return { start: timeAt(range, share), end: timeAt(range, 1 + share) };
}

export function between(one: number, other: number): Range {
  return { start: Math.floor(Math.min(one, other)), end: Math.ceil(Math.max(one, other)) };
}

/** Null if they have no time in common. */
export function overlap(one: Range, other: Range): Range | null {
  const common = { start: Math.max(one.start, other.start), end: Math.min(one.end, other.end) };
  return common.start < common.end ? common : null;
}

export function parseRange(text: string | undefined): Range | null {
  const [, start, end] = /^(\d{1,16})-(\d{1,16})$/.exec(text ?? "") ?? [];
  return Number(start) < Number(end) ? { start: Number(start), end: Number(end) } : null;
}

export const formatRange = ({ start, end }: Range) => `${start}-${end}`;

export interface Tick {
  ns: number;
  label: string;
}

/** At most `most` round times, with the digits that tell them apart. */
export function ticks(range: Range, most: number): Tick[] {
  const least = Math.max(lengthOf(range) / Math.max(most, 1), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
  const unit = clamp(Math.floor(Math.log10(range.end) / 3), 0, UNITS.length - 1);
  const decimals = Math.max(3 * unit - Math.floor(Math.log10(step)), 0);
  const marks = [];
  for (let ns = Math.ceil(range.start / step) * step; ns < range.end; ns += step)
    marks.push({ ns, label: `${(ns / 1000 ** unit).toFixed(decimals)} ${UNITS[unit] ?? ""}` });
  return marks;
}
