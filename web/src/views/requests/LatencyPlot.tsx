import { useRef, useState } from "preact/hooks";
import type { View } from "../../lib/documents";
import { counted } from "../../lib/format";
import { between, clamp, formatRange, parseRange, timeAt, type Range } from "../../lib/range";
import {
  describeBin,
  histogramOf,
  viewOfBin,
  type Bin,
  type Group,
  type Latencies,
} from "../../lib/requests";
import { rangeOf } from "../../lib/timeline";
import { go, openView, setting } from "../../state/address";
import { Link } from "../Link";
import { Tooltip } from "../Tooltip";
import { useCanvas, useSize } from "../useCanvas";
import { useLatest } from "../useLatest";
import { drawPlot, MARGIN, placeOf, type Area } from "./drawPlot";

const BIN_PIXELS = 6;
const REACH_PIXELS = 14;
const LEAST_DRAG = 5;
const MOST_COLUMNS = 1024;
const MOST_ROWS = 128;

interface Point {
  x: number;
  y: number;
}

function nearest(area: Area, plot: Latencies, point: Point): Bin | undefined {
  let [found, least] = [undefined as Bin | undefined, REACH_PIXELS];
  for (const bin of plot.bins) {
    const { x, y } = placeOf(area, plot, bin);
    const distance = Math.hypot(x - point.x, y - point.y);
    if (distance < least) [found, least] = [bin, distance];
  }
  return found;
}

function Histogram({ plot }: { plot: Latencies }) {
  const bins = histogramOf(plot);
  const most = Math.max(...bins.map((bin) => bin.count));
  const rowHeight = 100 / plot.rows.length;
  return (
    <ol class="latency-histogram" aria-label="Histogram" style={{ marginBottom: MARGIN.bottom }}>
      {bins.map((bin) => (
        <li key={bin.row} style={{ bottom: `${bin.row * rowHeight}%`, height: `${rowHeight}%` }}>
          <Link to={{ view: viewOfBin(plot, bin) }} title={describeBin(plot, bin).join("\n")}>
            <i style={{ width: `${(100 * bin.count) / most}%` }} />
          </Link>
        </li>
      ))}
    </ol>
  );
}

const zoomTo = (range: Range | null) => go({ settings: { during: range && formatRange(range) } });

/** `choice` is the parameter that names the group. */
export function LatencyPlot({ group, choice }: { group: Group; choice: View }) {
  const holder = useRef<HTMLDivElement>(null);
  const size = useSize(holder);
  const [point, setPoint] = useState<Point>();
  const [pressed, setPressed] = useState<number>();
  const zoom = parseRange(setting("during"));
  const [width, height] = [size.width - MARGIN.left - MARGIN.right, size.height - MARGIN.bottom];
  const grid = {
    columns: clamp(Math.round(width / BIN_PIXELS), 1, MOST_COLUMNS),
    rows: clamp(Math.round(height / BIN_PIXELS), 1, MOST_ROWS),
  };
  const latest = useLatest<Latencies>(
    "latencies",
    width > 0 ? { ...choice, ...zoom, ...grid } : null,
  );
  const plot = latest.document;
  const area = { width, height, range: plot ? rangeOf(plot) : { start: 0, end: 1 } };
  const canvas = useCanvas(size, (pen) => plot && drawPlot(pen, area, plot, group), [plot]);

  const locate = (event: MouseEvent) => {
    const corner = (event.currentTarget as Element).getBoundingClientRect();
    return { x: event.clientX - corner.left, y: event.clientY - corner.top };
  };
  const timeOf = (x: number) => timeAt(area.range, clamp((x - MARGIN.left) / width, 0, 1));
  const release = (event: PointerEvent) => {
    const end = locate(event);
    setPressed(undefined);
    if (pressed === undefined || !plot) return;
    const bin = nearest(area, plot, end);
    const range = between(timeOf(pressed), timeOf(end.x));
    if (Math.abs(end.x - pressed) >= LEAST_DRAG) zoomTo(range.start < range.end ? range : zoom);
    else if (bin) openView(viewOfBin(plot, bin));
  };
  const drags = point && pressed !== undefined && Math.abs(point.x - pressed) >= LEAST_DRAG;
  const bin = plot && point && !drags ? nearest(area, plot, point) : undefined;
  const place = plot && bin && placeOf(area, plot, bin);
  const corner = holder.current?.getBoundingClientRect();
  const shown = plot?.bins.reduce((count, each) => count + each.count, 0) ?? 0;
  return (
    <section class="latencies" aria-label="Latency against time" aria-busy={!latest.isCurrent}>
      <p class="actions muted">
        <span>
          Duration against start time{plot && `: ${counted(shown, "request")}`}. Dashes mark p50 and
          p99.
        </span>
        <span class="hint">Click one to explain it, or drag to zoom.</span>
        {zoom && <button onClick={() => zoomTo(null)}>Show all</button>}
      </p>
      <p class="muted">How many</p>
      <div
        class="latency-plot"
        ref={holder}
        style={{ cursor: bin ? "pointer" : "crosshair" }}
        onPointerDown={(event) => {
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setPressed(locate(event).x);
        }}
        onPointerMove={(event) => setPoint(locate(event))}
        onPointerUp={release}
        onPointerCancel={() => setPressed(undefined)}
        onPointerLeave={() => setPoint(undefined)}
      >
        <canvas ref={canvas} />
        {drags && (
          <i
            class="mark dragged"
            style={{ left: Math.min(pressed, point.x), width: Math.abs(point.x - pressed), height }}
          />
        )}
        {place && <i class="ring" style={{ left: place.x, top: place.y }} />}
        {!plot && latest.failure === undefined && <p class="muted">Loading…</p>}
        {latest.failure !== undefined && (
          <p class="reason failure" role="alert">
            {latest.failure}
          </p>
        )}
      </div>
      {plot && <Histogram plot={plot} />}
      {place && corner && (
        <Tooltip
          x={corner.left + place.x}
          y={corner.top + place.y}
          lines={describeBin(plot, bin)}
        />
      )}
    </section>
  );
}
