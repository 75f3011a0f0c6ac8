import { duration } from "../../lib/format";
import { shareAt, ticks, type Range } from "../../lib/range";
import { durationTicks, heightOf, type Bin, type Group, type Latencies } from "../../lib/requests";
import type { Pen, Size } from "../useCanvas";

/** Room for the axes, which the style sheet leaves too. */
export const MARGIN = { left: 64, right: 8, bottom: 18 };
const DOT = 6;
const TICK_WIDTH = 90;
const TICK_HEIGHT = 34;

/** The area within the axes. */
export interface Area extends Size {
  range: Range;
}

export function placeOf(area: Area, plot: Latencies, bin: Bin): { x: number; y: number } {
  // A lone request stands exactly where it was.
  const isAlone = bin.count === 1;
  const ns = isAlone ? bin.start_ns : plot.start_ns + (bin.column + 0.5) * plot.column_ns;
  const height = isAlone ? heightOf(plot, bin.dur_ns) : (bin.row + 0.5) / plot.rows.length;
  return { x: MARGIN.left + shareAt(area.range, ns) * area.width, y: (1 - height) * area.height };
}

function drawAxes({ context, colour }: Pen, area: Area, plot: Latencies): void {
  context.textAlign = "right";
  for (const ns of durationTicks(plot, TICK_HEIGHT / area.height)) {
    const y = Math.round((1 - heightOf(plot, ns)) * area.height);
    context.fillStyle = colour("rule");
    context.fillRect(MARGIN.left, y, area.width, 1);
    context.fillStyle = colour("muted");
    context.fillText(duration(ns).replace(/\.0+ /, " "), MARGIN.left - 8, Math.max(y, 6));
  }
  context.textAlign = "left";
  context.fillStyle = colour("muted");
  for (const { ns, label } of ticks(area.range, area.width / TICK_WIDTH)) {
    const x = Math.round(MARGIN.left + shareAt(area.range, ns) * area.width);
    context.fillRect(x, area.height, 1, 12);
    if (x + context.measureText(label).width < MARGIN.left + area.width)
      context.fillText(label, x + 4, area.height + MARGIN.bottom / 2);
  }
}

function drawBins({ context, colour }: Pen, area: Area, plot: Latencies, group: Group): void {
  const most = plot.bins.reduce((count, bin) => Math.max(count, bin.count), 2);
  const [usual, slow] = [colour("waiting"), colour("critical")];
  for (const bin of plot.bins) {
    const { x, y } = placeOf(area, plot, bin);
    if (x < MARGIN.left - 1 || x > MARGIN.left + area.width + 1) continue;
    const isSlow = (plot.rows[bin.row]?.from_ns ?? 0) > (group.p99_ns ?? Infinity);
    context.fillStyle = isSlow ? slow : usual;
    context.globalAlpha = 0.55 + (0.45 * Math.log(bin.count)) / Math.log(most);
    context.beginPath();
    context.roundRect(x - DOT / 2, y - DOT / 2, DOT, DOT, bin.count === 1 ? DOT : 0);
    context.fill();
  }
  context.globalAlpha = 1;
}

function drawPercentiles({ context, colour }: Pen, area: Area, plot: Latencies, group: Group) {
  context.strokeStyle = colour("text");
  context.setLineDash([4, 4]);
  for (const ns of [group.p50_ns, group.p99_ns].flatMap((each) => each ?? [])) {
    const y = Math.round((1 - heightOf(plot, ns)) * area.height) + 0.5;
    context.beginPath();
    context.moveTo(MARGIN.left, y);
    context.lineTo(MARGIN.left + area.width, y);
    context.stroke();
  }
}

export function drawPlot(pen: Pen, area: Area, plot: Latencies, group: Group): void {
  pen.context.fillStyle = pen.colour("canvas");
  pen.context.fillRect(MARGIN.left, 0, area.width, area.height);
  drawAxes(pen, area, plot);
  drawBins(pen, area, plot, group);
  drawPercentiles(pen, area, plot, group);
}
