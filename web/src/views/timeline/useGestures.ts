import { useState } from "preact/hooks";
import { between, clamp, panned, timeAt, zoomed, type Range } from "../../lib/range";
import { PATH_LANE } from "../../lib/timeline";
import { laneUnder, type Frame } from "./draw";

const LEAST_DRAG = 5;
const KEY_PAN = 0.1;
export const ZOOM_STEP = 2;
const WHEEL_PIXELS_PER_DOUBLING = 150;
const WHEEL_LINE_PIXELS = 30;

/** A place in a lane: `share` of the way across. */
export interface Cursor {
  lane: number;
  share: number;
}

export interface Dragged {
  lane: number;
  range: Range;
}

interface Actions {
  laneCount: number;
  show: (range: Range | null) => void;
  reveal: (lane: number) => void;
  select: (lane: number, ns: number) => void;
  explain: (dragged: Dragged) => void;
}

interface Press extends Cursor {
  pans: boolean;
  range: Range;
  moved: boolean;
}

/** Turns the pointer and the keys into actions. `handlers` go on the element that `frame` fills. */
export function useGestures(frame: Frame, actions: Actions) {
  const [cursor, setCursor] = useState<Cursor | null>(null);
  const [press, setPress] = useState<Press | null>(null);
  const { range } = frame;

  const locate = (event: MouseEvent) => {
    const { left, top } = (event.currentTarget as Element).getBoundingClientRect();
    const share = clamp((event.clientX - left) / frame.width, 0, 1);
    return { lane: laneUnder(frame, event.clientY - top), share };
  };
  const draggedTo = (from: Press, share: number): Dragged => ({
    lane: from.lane,
    range: between(timeAt(from.range, from.share), timeAt(range, share)),
  });
  const hasMoved = (from: Press, share: number) =>
    from.moved || Math.abs(share - from.share) * frame.width >= LEAST_DRAG;

  const onPointerDown = (event: PointerEvent) => {
    if (event.button > 1) return;
    const { lane, share } = locate(event);
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    const pans = event.shiftKey || event.button === 1 || event.pointerType === "touch";
    setPress({ lane: lane ?? PATH_LANE, share, pans, range, moved: false });
  };
  const onPointerMove = (event: PointerEvent) => {
    const { lane, share } = locate(event);
    const pointed = press?.lane ?? lane;
    setCursor(pointed === null ? null : { lane: pointed, share });
    if (!press || !hasMoved(press, share)) return;
    setPress({ ...press, moved: true });
    if (press.pans) actions.show(panned(press.range, press.share - share));
  };
  const onPointerUp = (event: PointerEvent) => {
    const { share } = locate(event);
    setPress(null);
    if (!press) return;
    if (!hasMoved(press, share)) actions.select(press.lane, timeAt(range, share));
    else if (!press.pans) actions.explain(draggedTo(press, share));
  };
  const onWheel = (event: WheelEvent) => {
    const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS;
    const [x, y] = [event.deltaX * scale, event.deltaY * scale];
    if (event.ctrlKey || event.metaKey)
      actions.show(zoomed(range, 2 ** (-y / WHEEL_PIXELS_PER_DOUBLING), locate(event).share));
    else if (event.shiftKey || Math.abs(x) > Math.abs(y))
      actions.show(panned(range, (x || y) / frame.width));
    else return;
    event.preventDefault();
  };

  const here = cursor ?? { lane: PATH_LANE, share: 0.5 };
  const moveBy = (lanes: number) => {
    const lane = clamp(here.lane + lanes, PATH_LANE, actions.laneCount - 1);
    setCursor({ ...here, lane });
    actions.reveal(lane);
  };
  const zoomBy = (factor: number) => actions.show(zoomed(range, factor, here.share));
  // The cursor crosses the frame before that moves, so that it can reach the trace's ends.
  const step = (by: number) => {
    const share = here.share + by;
    if (share > 0 && share < 1) setCursor({ ...here, share });
    else actions.show(panned(range, Math.sign(by) * KEY_PAN));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const sideways = (sign: number) =>
      event.shiftKey ? actions.show(panned(range, sign * KEY_PAN)) : step(sign / 50);
    const keys: Record<string, (() => void) | undefined> = {
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      ArrowUp: () => moveBy(-1),
      ArrowDown: () => moveBy(1),
      "+": () => zoomBy(ZOOM_STEP),
      "=": () => zoomBy(ZOOM_STEP),
      "-": () => zoomBy(1 / ZOOM_STEP),
      "0": () => actions.show(null),
      Enter: () =>
        event.shiftKey
          ? actions.explain({ lane: here.lane, range })
          : actions.select(here.lane, timeAt(range, here.share)),
      Escape: press ? () => setPress(null) : undefined,
    };
    const action = keys[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    setCursor(here);
    action();
  };

  return {
    cursor,
    dragged: press?.moved && !press.pans && cursor ? draggedTo(press, cursor.share) : null,
    handlers: {
      onPointerDown,
      onPointerMove,
      onPointerUp,
      onPointerCancel: () => setPress(null),
      onPointerLeave: () => setCursor(null),
      onBlur: () => setCursor(null),
      onWheel,
      onKeyDown,
    },
  };
}
