import { changeLabel, changeOf, trendOf } from "../lib/changes";
import type { Box } from "../lib/documents";
import { emphasisOf } from "../lib/emphasis";
import {
  boxSlack,
  boxTime,
  boxWaiter,
  distinction,
  mainActivities,
  mainFunctions,
  percent,
} from "../lib/format";
import type { Point } from "../lib/layout";
import type { Drawing } from "../lib/runs";
import { selectBox } from "../state/address";
import { spotlight } from "../state/spotlight";
import { markedBox, shownDiff } from "../state/trace";
import { SplitBar } from "./Split";

/** With no more boxes than this, there is room to say more in each. */
const FEW_BOXES = 6;

interface Props {
  box: Box;
  drawing: Drawing;
  wholeNs: number;
  place: Point | undefined;
  onKeyboardFocus: () => void;
}

function doingsOf(box: Box, isLong: boolean, isRoomy: boolean): string[] {
  if (isLong && isRoomy) return [...mainActivities(box, 4), ...mainFunctions(box, 4)];
  return mainActivities(box, isLong ? 2 : 1);
}

export function BoxView({ box, drawing, wholeNs, place, onKeyboardFocus }: Props) {
  const emphasis = emphasisOf(box, drawing.boxes, wholeNs);
  const run = drawing.runs.get(box.id);
  const aside = distinction(box, drawing.boxes);
  const isRoomy = drawing.boxes.length <= FEW_BOXES;
  const speaks = isRoomy ? box.critical || box.count === 1 : box.critical && emphasis !== "short";
  const diff = shownDiff.value;
  const change = diff && !run ? changeOf(box, drawing.boxes, diff) : undefined;
  const flag = (isSet: boolean) => (isSet ? "true" : undefined);
  return (
    <button
      class={`box ${run && box.critical ? "run" : emphasis}`}
      data-node={box.id}
      data-critical={flag(box.critical)}
      data-evidence={box.evidence}
      data-folded={flag(box.count > 1 || !!run)}
      data-gap={flag(box.unknown_ns > box.running_ns + box.ready_ns + box.waiting_ns)}
      data-trend={diff && trendOf(change)}
      data-faded={flag(!!spotlight.value && !(run ?? [box]).some(spotlight.value))}
      aria-pressed={markedBox.value?.id === box.id}
      title={box.text}
      style={place ? { left: `${place.x}px`, top: `${place.y}px` } : { visibility: "hidden" }}
      onClick={() => selectBox(box.id)}
      onFocus={(event) => {
        if (event.currentTarget.matches(":focus-visible")) onKeyboardFocus();
      }}
    >
      <span class="line">
        <span class="name">{box.name}</span>{" "}
        {box.count > 1 && <span class="count">×{box.count} </span>}
        {aside && <span class="aside gist">{aside} </span>}
      </span>
      <span class="line">
        <span class="time">{boxTime(box)}</span>{" "}
        {emphasis === "long" && <span class="aside">{percent(box.dur_ns, wholeNs)} </span>}
        {box.waiter !== null && <span class="aside waiter">{boxWaiter(box)} </span>}
        {!box.critical && <span class="aside">{boxSlack(box)}</span>}
      </span>
      {change && <span class="change">{changeLabel(change)}</span>}
      {speaks &&
        doingsOf(box, emphasis === "long", isRoomy).map((doing, i) => (
          <span key={i} class="doing">
            {doing}
          </span>
        ))}
      <SplitBar split={box} />
    </button>
  );
}
