import type { Box } from "./documents";

export type Emphasis = "long" | "medium" | "short" | "side";

export const isShort = (box: Box, wholeNs: number) => box.dur_ns < wholeNs / 50;

/** A long box matters to the whole and is not dwarfed by another, so few boxes are long. */
export function emphasisOf(box: Box, boxes: readonly Box[], wholeNs: number): Emphasis {
  if (!box.critical) return "side";
  const longest = Math.max(...boxes.map((other) => (other.critical ? other.dur_ns : 0)));
  if (box.dur_ns >= wholeNs / 10 && box.dur_ns >= longest / 5) return "long";
  return isShort(box, wholeNs) ? "short" : "medium";
}
