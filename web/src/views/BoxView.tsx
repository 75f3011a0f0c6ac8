import type { Box } from "../lib/documents";
import type { Emphasis } from "../lib/emphasis";
import { boxSlack, boxTime, boxWaiter, mainActivity, percent } from "../lib/format";
import type { Point } from "../lib/layout";
import { selectBox } from "../state/address";
import { spotlight } from "../state/spotlight";
import { markedBox } from "../state/trace";
import { SplitBar } from "./Split";

interface Props {
  box: Box;
  emphasis: Emphasis;
  wholeNs: number;
  place: Point | undefined;
  onKeyboardFocus: () => void;
}

export function BoxView({ box, emphasis, wholeNs, place, onKeyboardFocus }: Props) {
  return (
    <button
      class={`box ${emphasis}`}
      data-node={box.id}
      data-critical={box.critical ? "true" : undefined}
      data-evidence={box.evidence}
      data-folded={box.count > 1 ? "true" : undefined}
      data-gap={
        box.unknown_ns > box.running_ns + box.ready_ns + box.waiting_ns ? "true" : undefined
      }
      data-faded={spotlight.value?.(box) === false ? "true" : undefined}
      aria-pressed={markedBox.value === box}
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
        {box.gist && <span class="aside gist">{box.gist} </span>}
      </span>
      <span class="line">
        <span class="time">{boxTime(box)}</span>{" "}
        {emphasis === "long" && <span class="aside">{percent(box.dur_ns, wholeNs)} </span>}
        {box.waiter !== null && <span class="aside waiter">{boxWaiter(box)} </span>}
        {!box.critical && <span class="aside">{boxSlack(box)}</span>}
      </span>
      {emphasis === "long" && <span class="doing">{mainActivity(box)}</span>}
      <SplitBar split={box} />
    </button>
  );
}
