import { useEffect, useRef, useState } from "preact/hooks";
import type { View } from "../../lib/documents";
import { duration, interval } from "../../lib/format";
import { clamp, lengthOf, overlap, timeAt, zoomed, type Range } from "../../lib/range";
import { describe, laneAt, momentAt, rangeOf, type Timeline } from "../../lib/timeline";
import { openView, selectedMoment, selectMoment, view } from "../../state/address";
import { fetchDocument, startLoading } from "../../state/api";
import { selectedBox } from "../../state/trace";
import { Tooltip } from "../Tooltip";
import { useCanvas, useSize } from "../useCanvas";
import { useLatest } from "../useLatest";
import { drawTimeline, HEAD_HEIGHT, LANE_HEIGHT, topOf, type Frame } from "./draw";
import { LaneNames } from "./LaneNames";
import { Mark, Selection } from "./Marks";
import { useGestures, type Dragged } from "./useGestures";

const NAMES_WIDTH = 190;
const CELL_PIXELS = 2;
const MOST_CELLS = 4096;
const MOST_LANES = 128;
/** Lanes are asked for in pages, with one to spare on each side. */
const PAGE = 6;

function windowOf({ range, width, height, scroll }: Frame): View {
  return {
    start: range.start,
    end: range.end,
    cells: clamp(Math.round(width / CELL_PIXELS), 1, MOST_CELLS),
    first_lane: Math.max(Math.floor(scroll / LANE_HEIGHT / PAGE) - 1, 0) * PAGE,
    lanes: Math.min(Math.ceil(height / LANE_HEIGHT) + 3 * PAGE, MOST_LANES),
  };
}

/** In an actor's lane, that actor's time. Elsewhere, that part of the subject's path. */
function subjectOf(timeline: Timeline, { lane: index, range }: Dragged) {
  const lane = laneAt(timeline, index);
  const own = lane && lane.kind !== "process" && overlap(range, rangeOf(lane));
  if (own) return { name: lane.actor.name, range: own, view: { actor: lane.actor.id } };
  const part = overlap(range, rangeOf(timeline.walk));
  return part && { name: "the path", range: part, view: timeline.walk.view };
}

function describeDrag(timeline: Timeline, dragged: Dragged): string[] {
  const subject = subjectOf(timeline, dragged);
  if (!subject) return ["This is outside the subject: drag in an actor's lane"];
  const { start, end } = subject.range;
  return [`Explain ${duration(end - start)} of ${subject.name}`, interval(start, end)];
}

interface Props {
  range: Range;
  show: (range: Range | null) => void;
  /** Told of each document that comes. */
  onLoad: (timeline: Timeline) => void;
}

/** Brings what is selected into view, in time and among the lanes. */
function useFollowSelection({ range, show }: Props, reveal: (lane: number) => void): void {
  const [box, moment] = [selectedBox.value, selectedMoment.value];
  useEffect(() => {
    const chosen = moment ? { start: moment.ns, end: moment.ns + 1 } : box && rangeOf(box);
    const actor = moment?.actor ?? box?.actor?.id;
    if (!chosen) return undefined;
    const factor = Math.min(lengthOf(chosen) / lengthOf(range), 0.8);
    const shown = overlap(chosen, range) ? range : zoomed(chosen, factor);
    if (shown !== range) show(shown);
    if (actor === undefined) return undefined;
    const times = { start: Math.max(Math.round(shown.start), 0), end: Math.round(shown.end) };
    const question = { ...view.peek(), ...times, cells: 1, lanes: 1, show: actor };
    return startLoading(
      (abort) => fetchDocument<Timeline>("timeline", question, abort),
      (outcome) => {
        if (outcome.status === "ready" && outcome.document.lanes[0]?.actor.id === actor)
          reveal(outcome.document.first_lane);
      },
    );
  }, [box, moment?.actor, moment?.ns]);
}

export function Lanes(props: Props) {
  const { range, show, onLoad } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(scroller);
  const [scroll, setScroll] = useState(0);
  const frame = { range, scroll, width: width - NAMES_WIDTH, height };
  const latest = useLatest<Timeline>(
    "timeline",
    frame.width > 0 ? { ...view.value, ...windowOf(frame) } : null,
  );
  const timeline = latest.document;
  const canvas = useCanvas(frame, (pen) => timeline && drawTimeline(pen, frame, timeline), [
    timeline,
    range.start,
    range.end,
    scroll,
  ]);
  useEffect(() => timeline && onLoad(timeline), [timeline]);

  const reveal = (lane: number) => {
    const element = scroller.current;
    if (!element || lane < 0) return;
    const least = (lane + 1) * LANE_HEIGHT + HEAD_HEIGHT - element.clientHeight;
    element.scrollTop = clamp(element.scrollTop, least, lane * LANE_HEIGHT);
  };
  useFollowSelection(props, reveal);
  const { cursor, dragged, handlers } = useGestures(frame, {
    laneCount: timeline?.lane_count ?? 0,
    show,
    reveal,
    select: (lane, ns) => {
      const moment = timeline && momentAt(timeline, lane, ns);
      if (moment) selectMoment(moment);
    },
    explain: (chosen) => {
      const subject = timeline && subjectOf(timeline, chosen);
      if (subject) openView({ ...subject.view, from: subject.range.start, to: subject.range.end });
    },
  });

  // A zoom that lists fewer lanes must not resize the panel under the pointer.
  const mostLanes = useRef(0);
  mostLanes.current = Math.max(mostLanes.current, timeline?.lane_count ?? 0);
  const ns = timeAt(range, cursor?.share ?? 0);
  const corner = canvas.current?.getBoundingClientRect();
  const lines =
    timeline &&
    cursor &&
    (dragged ? describeDrag(timeline, dragged) : describe(timeline, cursor.lane, ns));
  return (
    <div
      class="lanes"
      ref={scroller}
      style={{ "--needed": `${HEAD_HEIGHT + mostLanes.current * LANE_HEIGHT + 2}px` }}
      tabIndex={-1}
      aria-busy={!latest.isCurrent}
      onScroll={(event) => setScroll(Math.round(event.currentTarget.scrollTop))}
    >
      <div style={{ height: HEAD_HEIGHT + (timeline?.lane_count ?? 0) * LANE_HEIGHT }}>
        <div class="lanes-view" style={{ height, "--names-width": `${NAMES_WIDTH}px` }}>
          <b class="path-name" style={{ top: topOf(frame, -1) }}>
            critical path
          </b>
          {timeline && <LaneNames frame={frame} timeline={timeline} />}
          <div
            class="lanes-plot"
            role="application"
            aria-label="Timeline. Arrow keys move, plus and minus zoom, Enter selects."
            tabIndex={0}
            {...handlers}
          >
            <canvas ref={canvas} />
            {timeline && <Selection frame={frame} timeline={timeline} />}
            {dragged && <Mark kind="dragged" frame={frame} range={dragged.range} />}
            {cursor && !dragged && (
              <Mark kind="cursor" frame={frame} range={{ start: ns, end: ns }} lane={cursor.lane} />
            )}
            {latest.failure !== undefined ? (
              <p class="reason failure" role="alert">
                {latest.failure}
              </p>
            ) : (
              !timeline && <p class="muted">Loading…</p>
            )}
          </div>
        </div>
      </div>
      {cursor && corner && !!lines?.length && (
        <Tooltip
          x={corner.left + cursor.share * frame.width}
          y={corner.top + topOf(frame, cursor.lane)}
          lines={lines}
        />
      )}
    </div>
  );
}
