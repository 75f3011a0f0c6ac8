// Paints a timeline document. It may be for another range than the one shown, until the next comes.
import type { State } from "../../lib/documents";
import { clamp, shareAt, ticks, type Range } from "../../lib/range";
import {
  laneAt,
  PATH_LANE,
  rangeOf,
  runsOf,
  waitLabel,
  type Lane,
  type Run,
  type Timeline,
  type Wake,
} from "../../lib/timeline";
import type { Pen, Size } from "../useCanvas";

export const AXIS_HEIGHT = 15;
export const LANE_HEIGHT = 15;
/** The axis and the path's lane, which do not scroll. */
export const HEAD_HEIGHT = AXIS_HEIGHT + LANE_HEIGHT + 2;
const BAR_HEIGHT = LANE_HEIGHT - 3;
const LEAST_MARK = 2;
const TICK_WIDTH = 110;
const WAITING_OPACITY = 0.28;
const PATH_LINE = 2;
/** With more, those to lanes out of sight are left out. */
const FEW_HOPS = 60;
const STUB = 7;

export interface Frame extends Size {
  range: Range;
  /** Pixels of lanes that are hidden above. */
  scroll: number;
}

type Brush = Pen &
  Frame & { timeline: Timeline; fills: Record<State | "critical", string | CanvasPattern> };

export const xOf = (frame: Frame, ns: number) => shareAt(frame.range, ns) * frame.width;
export const topOf = (frame: Frame, lane: number) =>
  lane === PATH_LANE ? AXIS_HEIGHT : HEAD_HEIGHT + lane * LANE_HEIGHT - frame.scroll;

/** Null on the axis. */
export function laneUnder(frame: Frame, y: number): number | null {
  if (y < HEAD_HEIGHT) return y < AXIS_HEIGHT ? null : PATH_LANE;
  return Math.floor((y - HEAD_HEIGHT + frame.scroll) / LANE_HEIGHT);
}

/** Whole pixels, cut to just beyond the frame. */
function columns(frame: Frame, { start, end }: Range): [left: number, width: number] {
  const column = (ns: number) => clamp(Math.round(xOf(frame, ns)), -PATH_LINE, frame.width + 2);
  return [column(start), column(end) - column(start)];
}

function hatching({ context, colour }: Pen): string | CanvasPattern {
  const tile = new OffscreenCanvas(4, 4);
  const pen = tile.getContext("2d");
  if (!pen) return colour("unknown");
  pen.fillStyle = colour("unknown");
  for (let i = 0; i < 4; i++) pen.fillRect(i, 3 - i, 1, 1);
  return context.createPattern(tile, "repeat") ?? colour("unknown");
}

/** A state fills its share of a cell's height. Any that is there at all gets a visible mark. */
function drawRuns(brush: Brush, runs: Run[], top: number, states: State[], threads = 1): void {
  const { context } = brush;
  const filled = runs.map(() => 0);
  for (const state of states) {
    context.globalAlpha = state === "waiting" ? WAITING_OPACITY : 1;
    runs.forEach((run, i) => {
      if (!run[state]) return;
      const below = filled[i] ?? 0;
      const share = Math.max((BAR_HEIGHT * run[state]) / (run.cell * threads), LEAST_MARK);
      const height = Math.min(share, BAR_HEIGHT - below);
      const [left, width] = columns(brush, run);
      const waitsOnPath = state === "waiting" && run.critical === run.cell;
      context.fillStyle = brush.fills[waitsOnPath ? "critical" : state];
      context.fillRect(left, top + 1 + BAR_HEIGHT - below - height, width, height);
      filled[i] = below + height;
    });
  }
  context.globalAlpha = 1;
}

const STACKING: State[] = ["running", "ready", "unknown", "waiting"];

/** `backed` keeps it readable over any state's colour. */
function drawLabel(brush: Brush, text: string, range: Range, top: number, backed = false) {
  const { context } = brush;
  const [left, width] = columns(brush, range);
  const room = width - 10;
  if (room < 28) return;
  let shown = text.slice(0, Math.ceil(room / 3));
  const fits = () => context.measureText(shown === text ? text : `${shown}…`).width <= room;
  while (shown && !fits()) shown = shown.slice(0, Math.floor(shown.length * 0.95));
  if (shown !== text) shown += "…";
  if (backed) {
    context.fillStyle = brush.colour("page");
    context.globalAlpha = 0.8;
    context.fillRect(left + 4, top + 1, context.measureText(shown).width + 4, BAR_HEIGHT);
    context.globalAlpha = 1;
  }
  context.fillStyle = brush.colour("text");
  context.fillText(shown, left + 6, top + LANE_HEIGHT / 2);
}

function drawPathShare(brush: Brush, runs: Run[], top: number): void {
  const { context } = brush;
  context.fillStyle = brush.colour("critical");
  for (const run of runs) {
    if (!run.critical) continue;
    const [left, width] = columns(brush, run);
    context.globalAlpha = 0.25 + (0.75 * run.critical) / run.cell;
    context.fillRect(left, top + 1 + BAR_HEIGHT, width, PATH_LINE);
  }
  context.globalAlpha = 1;
}

function drawLane(brush: Brush, lane: Lane, top: number): void {
  const runs = runsOf(brush.timeline, lane.cells ?? []);
  if (lane.kind === "process") {
    brush.context.fillStyle = brush.colour("rule");
    brush.context.fillRect(0, top, brush.width, 1);
    const busiest = Math.max(1, ...runs.map((run) => (run.running + run.ready) / run.cell));
    drawRuns(brush, runs, top, ["running", "ready", "unknown"], busiest);
    if (!lane.cells) drawLabel(brush, "too many threads to sum: zoom in", brush.range, top);
    return;
  }
  drawRuns(brush, runs, top, STACKING);
  drawPathShare(brush, runs, top);
  for (const wait of lane.waits ?? []) drawLabel(brush, waitLabel(wait), rangeOf(wait), top);
}

function isInSight(frame: Frame, lane: number): boolean {
  const top = topOf(frame, lane);
  return top > HEAD_HEIGHT - LANE_HEIGHT && top < frame.height;
}

function drawWake(brush: Brush, wake: Wake): void {
  if (wake.from_lane === null || wake.from_lane === wake.to_lane) return;
  const { context } = brush;
  const down = Math.sign(wake.to_lane - wake.from_lane);
  const middle = (lane: number) => topOf(brush, lane) + LANE_HEIGHT / 2;
  const [toX, toY] = [xOf(brush, wake.to_ns), middle(wake.to_lane) - down * 3];
  // Many lines from lanes out of sight would hide the lanes in sight, so those are only stubs.
  const [fromX, fromY] = isInSight(brush, wake.from_lane)
    ? [xOf(brush, wake.from_ns), middle(wake.from_lane)]
    : [toX, toY - down * STUB];
  context.setLineDash(wake.evidence === "inferred" ? [3, 2] : []);
  context.beginPath();
  context.moveTo(fromX, fromY);
  context.lineTo(toX, toY);
  context.stroke();
  const angle = Math.atan2(toY - fromY, toX - fromX);
  context.beginPath();
  context.moveTo(toX, toY);
  for (const side of [-0.5, 0.5])
    context.lineTo(toX - 5 * Math.cos(angle + side), toY - 5 * Math.sin(angle + side));
  context.fill();
}

function drawWakes(brush: Brush): void {
  const { context } = brush;
  context.strokeStyle = context.fillStyle = brush.colour("muted");
  context.globalAlpha = 0.7;
  for (const wake of brush.timeline.wakes ?? [])
    if (isInSight(brush, wake.to_lane)) drawWake(brush, wake);
  context.globalAlpha = 1;
  context.setLineDash([]);
}

/** The lines by which the path goes from one lane to the next. */
function drawHops(brush: Brush): void {
  const stays = brush.timeline.path.stays ?? [];
  brush.context.fillStyle = brush.colour("critical");
  stays.forEach((stay, i) => {
    const previous = stays[i - 1]?.lane ?? null;
    if (previous === null || stay.lane === null) return;
    if (stays.length > FEW_HOPS && !(isInSight(brush, previous) && isInSight(brush, stay.lane)))
      return;
    const line = (lane: number) => clamp(topOf(brush, lane) + 1 + BAR_HEIGHT, 0, brush.height);
    const [from, to] = [line(previous), line(stay.lane)];
    const x = Math.round(xOf(brush, stay.start_ns));
    brush.context.fillRect(x - 1, Math.min(from, to), 1.5, Math.abs(to - from) + PATH_LINE);
  });
}

function drawHead(brush: Brush): void {
  const { context, timeline } = brush;
  context.fillStyle = brush.colour("page");
  context.fillRect(0, 0, brush.width, HEAD_HEIGHT);
  for (const { ns, label } of ticks(brush.range, brush.width / TICK_WIDTH)) {
    const x = Math.round(xOf(brush, ns));
    context.fillStyle = brush.colour("muted");
    context.fillRect(x, 3, 1, AXIS_HEIGHT - 3);
    if (x + 4 + context.measureText(label).width < brush.width)
      context.fillText(label, x + 4, AXIS_HEIGHT / 2);
  }
  drawRuns(brush, runsOf(timeline, timeline.path.cells), AXIS_HEIGHT, STACKING);
  context.fillStyle = brush.colour("critical");
  const [left, width] = columns(brush, rangeOf(timeline.subject));
  context.fillRect(left, AXIS_HEIGHT + 1 + BAR_HEIGHT, width, PATH_LINE);
  for (const stay of timeline.path.stays ?? [])
    drawLabel(brush, stay.name, rangeOf(stay), AXIS_HEIGHT, true);
}

export function drawTimeline(pen: Pen, frame: Frame, timeline: Timeline): void {
  const fills = {
    running: pen.colour("running"),
    ready: pen.colour("ready"),
    waiting: pen.colour("waiting"),
    unknown: hatching(pen),
    critical: pen.colour("critical"),
  };
  const brush = { ...pen, ...frame, timeline, fills };
  for (let i = Math.floor(frame.scroll / LANE_HEIGHT); topOf(frame, i) < frame.height; i++) {
    const lane = laneAt(timeline, i);
    if (lane) drawLane(brush, lane, topOf(frame, i));
  }
  drawWakes(brush);
  drawHops(brush);
  drawHead(brush);
}
