import type { Actor, Box, Edge, Frame, Place, SampledFunction, Step } from "./documents";

const UNITS = ["ns", "µs", "ms", "s"];

/** Three significant digits, as in the server's sentences. */
export function duration(ns: number): string {
  let value = ns;
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < UNITS.length; unit++) value /= 1000;
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${UNITS[unit] ?? ""}`;
}

/** Two moments, with enough digits to tell them apart. */
export function interval(start: number, end: number): string {
  const unit = end >= 1e9 ? 3 : 2;
  const scale = 1000 ** unit;
  const needed = Math.ceil(Math.log10(scale / Math.max(end - start, 1))) + 1;
  const decimals = Math.min(Math.max(needed, 2), 3 * unit);
  return `${(start / scale).toFixed(decimals)}–${(end / scale).toFixed(decimals)} ${UNITS[unit] ?? ""}`;
}

export function percent(part: number, whole: number): string {
  if (part <= 0 || whole <= 0) return "0%";
  const share = (100 * part) / whole;
  if (share < 1) return "<1%";
  return share > 99 && part < whole ? ">99%" : `${Math.round(share)}%`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function framePlace(frame: Frame): string {
  if (!frame.file) return baseName(frame.module ?? "");
  return baseName(frame.file) + (frame.line ? `:${frame.line}` : "");
}

export function actorIdentity(actor: Actor): string {
  const parts = [
    actor.kind,
    actor.pid && `pid ${actor.pid}`,
    actor.tid && `tid ${actor.tid}`,
    actor.outside && "outside the capture",
  ];
  return parts.filter(Boolean).join(", ");
}

export function activityTitle(activity: Step): string {
  if (activity.cause === "throttled") return "ready, no CPU quota";
  if (activity.state === "ready") return `ready, no ${activity.cause === "cpu" ? "CPU" : "turn"}`;
  if (activity.state !== "waiting") return activity.state;
  if (activity.in_transit) return "message in transit";
  return `${activity.cause ?? "unknown"} wait`;
}

/** What a box did most and where, each with its share unless that is nearly all. */
export function mainActivities(box: Box, most: number): string[] {
  const notable = box.activities.filter(({ dur_ns }, i) => !i || dur_ns >= box.dur_ns / 10);
  return notable.slice(0, most).map((activity) => {
    const place =
      activity.state === "running"
        ? dominantFunction(box)
        : (namedSite(activity) ?? activity.resource);
    const share =
      activity.dur_ns < 0.9 * box.dur_ns ? `${percent(activity.dur_ns, box.dur_ns)} ` : "";
    const { state, count, cause, resource, ended } = activity;
    const words = [
      share + activityTitle(activity),
      cause === "lock" && resource !== place && resource && `on ${resource}`,
      state === "waiting" && count > 1 && count !== box.count && `×${count}`,
      ended === false && count === 1 && "(never ended)",
      place && `· ${place}`,
    ];
    return words.filter(Boolean).join(" ");
  });
}

/** The functions that its samples found most, unless one or a few samples tell the story. */
export function mainFunctions(box: Box, most: number): string[] {
  if (box.samples < 10 || box.running_ns < box.dur_ns / 10 || dominantFunction(box)) return [];
  return box.functions
    .slice(0, most)
    .map((share) => `${percent(share.samples, box.samples)} of running · ${functionName(share)}`);
}

/** What tells a box from those of other actors of its name, or how many actors took its turns. */
export function distinction(box: Box, boxes: readonly Box[]): string | null {
  const { gist, actor, name, actors, count, longest } = box;
  if (actors > 1 && actors < count) return `turns of ${counted(actors, longest.actor.kind)}`;
  const isNamesake = (other: Box) =>
    other.name === name && other.actor && other.actor.id !== actor?.id;
  if (gist !== null || !actor || !boxes.some(isNamesake)) return gist;
  return actor.tid === null ? `#${actor.id}` : `tid ${actor.tid}`;
}

/** Naming a function with few of the samples would blame it for all of the time. */
function dominantFunction({ functions: [top], samples }: Box): string | undefined {
  return top && top.samples > samples / 2 ? functionName(top) : undefined;
}

/** Samples in code without symbols are summed under their module's path. */
export function functionName({ name }: SampledFunction): string {
  return name.startsWith("/") ? `unnamed code of ${baseName(name)}` : name;
}

/** An address says less than the nearest caller that has a name. */
function namedSite({ site, stack }: Place): string | null {
  const isAddress = (name: string | null) => name !== null && /\+0x[\da-f]+$/.test(name);
  if (!isAddress(site)) return site;
  const caller = stack.find(
    (frame) => !frame.library && frame.function && !isAddress(frame.function),
  );
  return caller?.function ? `under ${caller.function}` : site;
}

/** Whom a box works for, or whom it keeps from a lock or a queue. */
export function boxWaiter({ waiter, via }: Box): string {
  if (waiter === null) return "";
  const delayed = via.at(-1)?.actor;
  return `${delayed === null || delayed?.name === waiter ? "delays" : "for"} ${waiter}`;
}

/** A box on the path sums what it counts. Beside the path, they may overlap: it gives their range. */
export function boxTime(box: Box): string {
  const [shortest, longest] = [duration(box.shortest_ns), duration(box.longest_ns)];
  return box.critical || shortest === longest ? duration(box.dur_ns) : `${shortest} – ${longest}`;
}

export function boxSlack(box: Box): string {
  if (box.slack_ns === null) return "beside the path";
  return `slack ${box.count > 1 || box.slack_is_least ? "≥ " : ""}${duration(box.slack_ns)}`;
}

export function edgeLabel(edge: Edge): string {
  if (edge.kind === "sequence") return "";
  return edge.kind === "queued_behind" ? "behind" : edge.kind;
}

const DIRECTION_OVERRIDE = /[\u202a-\u202e\u2066-\u2069]/g;

/** Parses JSON. A name must not reverse the figures after it, so such marks are spelled out. */
export function parseForShowing(json: string): unknown {
  return JSON.parse(
    json.replace(DIRECTION_OVERRIDE, (mark) => `\\\\u${mark.charCodeAt(0).toString(16)}`),
  );
}
