// The difference from a baseline, and the gain of a speed-up: docs/diff.md and docs/whatif.md.
import type { Box, Place } from "./documents";
import { duration } from "./format";

interface Comparison {
  before_ns: number;
  after_ns: number;
  change_ns: number;
}

export interface Change extends Comparison {
  status: "grew" | "shrank" | "appeared" | "vanished";
  significant: boolean;
}

export interface Diff extends Comparison {
  verdict: "regression" | "improvement" | "no change";
  outside_change_ns: number;
  changes: (Change & { text: string })[];
  actors: (Change & { stem: string })[];
}

export interface Outcome {
  predicted_ns: number;
  gain_ns: number;
  predicted_p50_ns?: number;
  predicted_p99_ns?: number;
  bottleneck: { name: string; takes_over: boolean } | null;
}

export interface Prediction {
  baseline_ns: number;
  curve: (Outcome & { percent: number })[];
  caveats: string[];
}

export const signed = (ns: number) => (ns < 0 ? "−" : "+") + duration(Math.abs(ns));

const stemOf = ({ name }: Box) => name.replace(/(\d+|\*)$/, "");

/** A change is that of all the actors of one name, so only their foremost box carries it. */
export function changeOf(box: Box, boxes: readonly Box[], diff: Diff): Change | undefined {
  const [foremost] = boxes
    .filter((other) => stemOf(other) === stemOf(box))
    .sort((a, b) => Number(b.critical) - Number(a.critical) || b.dur_ns - a.dur_ns);
  return foremost === box ? diff.actors.find(({ stem }) => stem === stemOf(box)) : undefined;
}

export function trendOf(change: Change | undefined): "grew" | "shrank" | "same" {
  if (!change?.significant) return "same";
  return change.change_ns > 0 ? "grew" : "shrank";
}

export function changeLabel({ change_ns, status, significant }: Change): string {
  if (!significant) return `${signed(change_ns)}, within noise`;
  const note = { appeared: ", new on the path", vanished: ", left the path", grew: "", shrank: "" };
  return `${change_ns > 0 ? "▲" : "▼"} ${signed(change_ns)}${note[status]}`;
}

export function verdictSentence(diff: Diff): string {
  const { before_ns, after_ns, outside_change_ns, verdict } = diff;
  const verdicts = {
    regression: "That is a regression.",
    improvement: "That is an improvement.",
    "no change": "That cannot be told from noise.",
  };
  const outside =
    Math.abs(outside_change_ns) > before_ns / 50 &&
    `Waiting for a CPU behind other programs (${signed(outside_change_ns)}) is left out.`;
  const times = `It took ${duration(before_ns)} before, and ${duration(after_ns)} now.`;
  return [times, outside, verdicts[verdict]].filter(Boolean).join(" ");
}

/** What could be made faster in a box: its selectors, each with a label. */
export function selectorsOf(box: Box): Map<string, string> {
  const selectors = new Map<string, string>();
  const { actor } = box.longest;
  if (box.actor) selectors.set(`actor:${actor.id}`, `this ${actor.kind}, ${actor.name}`);
  const name = box.name.endsWith("*") ? box.name : actor.name;
  selectors.set(`actor:${name}`, `every ${actor.kind} named ${name}`);
  const functionIn = ({ stack }: Pick<Place, "stack">) =>
    stack.find((frame) => !frame.library && !frame.function?.includes("+0x"))?.function;
  for (const found of [...box.activities.slice(0, 2), ...box.functions.slice(0, 2)].map(functionIn))
    if (found) selectors.set(`func:${found}`, `the function ${found}`);
  for (const { cause, resource } of [...box.via, ...box.activities])
    if (cause === "lock" && resource) selectors.set(`lock:${resource}`, `the holds of ${resource}`);
  return selectors;
}
