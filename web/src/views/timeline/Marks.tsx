// What lies over the canvas: the selection, and the range being dragged.
import { clamp, type Range } from "../../lib/range";
import { rangeOf, type Timeline } from "../../lib/timeline";
import { selectedMoment } from "../../state/address";
import { selectedBox } from "../../state/trace";
import { HEAD_HEIGHT, LANE_HEIGHT, topOf, xOf, type Frame } from "./draw";

interface MarkProps {
  kind: string;
  frame: Frame;
  range: Range;
  /** Without one, it covers every lane. */
  lane?: number | undefined;
}

export function Mark({ kind, frame, range, lane }: MarkProps) {
  const left = clamp(xOf(frame, range.start), -4, frame.width + 4);
  const width = clamp(xOf(frame, range.end), -4, frame.width + 4) - left;
  if (lane === undefined) return <i class={`mark ${kind}`} style={{ left, width }} />;
  const top = topOf(frame, lane);
  if (lane >= 0 && top < HEAD_HEIGHT - LANE_HEIGHT / 2) return null;
  return <i class={`mark ${kind}`} style={{ left, width, top, height: LANE_HEIGHT }} />;
}

export function laneOfActor(timeline: Timeline, actor: number | undefined): number | undefined {
  const index = timeline.lanes.findIndex(
    (lane) => lane.kind !== "process" && lane.actor.id === actor,
  );
  return index < 0 ? undefined : timeline.first_lane + index;
}

export function Selection({ frame, timeline }: { frame: Frame; timeline: Timeline }) {
  const [box, moment] = [selectedBox.value, selectedMoment.value];
  const lane = laneOfActor(timeline, moment?.actor ?? box?.actor?.id);
  if (moment) {
    const instant = { start: moment.ns, end: moment.ns };
    const wait = timeline.lanes[(lane ?? -1) - timeline.first_lane]?.waits?.find(
      (each) => each.start_ns <= moment.ns && moment.ns < each.end_ns,
    );
    return (
      <>
        <Mark kind="band" frame={frame} range={instant} />
        {lane !== undefined && (
          <Mark kind="chosen" frame={frame} range={wait ? rangeOf(wait) : instant} lane={lane} />
        )}
      </>
    );
  }
  if (!box) return null;
  return (
    <>
      <Mark kind="band" frame={frame} range={rangeOf(box)} />
      {lane !== undefined && <Mark kind="chosen" frame={frame} range={rangeOf(box)} lane={lane} />}
    </>
  );
}
