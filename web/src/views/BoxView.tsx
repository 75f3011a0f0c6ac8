import type { Box } from "../lib/documents";
import type { Emphasis } from "../lib/emphasis";
import { boxSlack, boxTime, boxWaiter, mainActivity, percent } from "../lib/format";
import type { Point } from "../lib/layout";
import { selectBox, selectedId } from "../state/address";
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
      aria-pressed={selectedId.value === box.id}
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
