// The document of /api/timeline, as docs/timeline.md describes it, and what it says about a place.
import { STATES, type Actor, type Evidence, type State, type View } from "./documents";
import { counted, duration, interval, percent } from "./format";
import type { Range } from "./range";

export interface Timed {
  start_ns: number;
  end_ns: number;
}

export interface Wait extends Timed {
  cause: string;
  resource: string | null;
  site: string | null;
  waker: string | null;
  ended: boolean;
}

export interface Lane extends Timed {
  kind: "process" | "thread" | "task";
  actor: Actor;
  gist: string | null;
  critical: boolean;
  cells: number[] | null;
  threads?: number;
  waits?: Wait[];
}

export interface Stay extends Timed {
  actor_id: number;
  name: string;
  lane: number | null;
}

export interface Wake {
  from_lane: number | null;
  from_ns: number;
  to_lane: number;
  to_ns: number;
  kind: string;
  evidence: Evidence;
}

export interface Timeline extends Timed {
  subject: Timed;
  walk: Timed & { view: View };
  trace_ns: number;
  cell_ns: number;
  lane_count: number;
  first_lane: number;
  path: { cells: number[]; stays: Stay[] | null };
  lanes: Lane[];
  wakes: Wake[] | null;
}

/** Stands for the path's own lane, which is above the others and does not scroll. */
export const PATH_LANE = -1;

export const rangeOf = ({ start_ns, end_ns }: Timed): Range => ({ start: start_ns, end: end_ns });
const holds = (timed: Timed, ns: number) => timed.start_ns <= ns && ns < timed.end_ns;

export const laneAt = (timeline: Timeline, index: number): Lane | undefined =>
  timeline.lanes[index - timeline.first_lane];
export const stayAt = (timeline: Timeline, ns: number) =>
  timeline.path.stays?.find((stay) => holds(stay, ns));

/** Cells in a row that are the same. Its times are those of one cell, which lasts `cell`. */
export type Run = Range & Record<State | "critical" | "cell", number>;

export function runsOf(timeline: Timeline, cells: readonly number[]): Run[] {
  const runs = [];
  for (let i = 0, start = timeline.start_ns; i < cells.length; i += 6) {
    const [count = 0, running = 0, ready = 0, waiting = 0, unknown = 0, critical = 0] = cells.slice(
      i,
      i + 6,
    );
    const end = Math.min(start + count * timeline.cell_ns, timeline.end_ns);
    const cell = Math.min(timeline.cell_ns, end - start);
    runs.push({ start, end, cell, running, ready, waiting, unknown, critical });
    start = end;
  }
  return runs;
}

/** The actor and the instant that a place stands for, if it is within one's life. */
export function momentAt(timeline: Timeline, index: number, ns: number) {
  const lane = laneAt(timeline, index);
  const alive = lane && lane.kind !== "process" && holds(lane, ns);
  const actor = index === PATH_LANE ? stayAt(timeline, ns)?.actor_id : alive ? lane.actor.id : null;
  return actor ? { actor, ns: Math.floor(ns) } : null;
}

export function waitLabel({ cause, resource, site }: Wait): string {
  const parts = cause === "lock" ? [cause, resource, site] : [cause, site ?? resource];
  return parts.filter(Boolean).join(" · ");
}

function describeWait(wait: Wait): string[] {
  const length = duration(wait.end_ns - wait.start_ns);
  return [
    `${wait.cause} wait, ${wait.ended ? length : `at least ${length}: no end was seen`}`,
    wait.resource && `on ${wait.resource}`,
    wait.site && `in ${wait.site}`,
    wait.waker && `woken by ${wait.waker}`,
  ].flatMap((line) => line ?? []);
}

function describeShares(run: Run): string {
  const present = STATES.filter((state) => run[state] > 0);
  if (present.length === 1 && present[0] && run[present[0]] === run.cell) return present[0];
  const shares = present.map((state) => `${percent(run[state], run.cell)} ${state}`);
  return `${shares.join(", ")} of these ${duration(run.cell)}`;
}

function describeProcess(lane: Lane, run: Run | undefined): string {
  const threads = counted(lane.threads ?? 0, "thread");
  if (!run) return `${threads} are too many to sum: zoom in`;
  const mean = (state: State) => (run[state] / run.cell).toFixed(2);
  const unknown = run.unknown ? `, ${mean("unknown")} unknown` : "";
  return `${mean("running")} threads running, ${mean("ready")} ready${unknown}, of ${threads} in view`;
}

/** The lines of a tooltip; the first is its title. None where there is nothing to say. */
export function describe(timeline: Timeline, index: number, ns: number): string[] {
  const lane = laneAt(timeline, index);
  const cells = index === PATH_LANE ? timeline.path.cells : (lane?.cells ?? []);
  const run = runsOf(timeline, cells).find(({ start, end }) => start <= ns && ns < end);
  if (lane?.kind === "process")
    return [`process ${lane.actor.name}, pid ${lane.actor.pid ?? "?"}`, describeProcess(lane, run)];
  if (!run || STATES.every((state) => !run[state])) return [];
  if (!lane) {
    const stay = stayAt(timeline, ns);
    if (!stay) return ["Critical path", describeShares(run), "Zoom in to see whose time it is"];
    const length = duration(stay.end_ns - stay.start_ns);
    return [`${stay.name}, on the critical path`, `${length} in view`, describeShares(run)];
  }
  const wait = lane.waits?.find((each) => holds(each, ns));
  const share = run.critical < run.cell ? `${percent(run.critical, run.cell)} ` : "";
  return [
    `${lane.kind} ${lane.actor.name}${lane.gist ? ` (${lane.gist})` : ""}`,
    ...(wait
      ? [...describeWait(wait), interval(wait.start_ns, wait.end_ns)]
      : [describeShares(run)]),
    ...(run.critical ? [`${share}on the critical path here`] : []),
  ];
}
