import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform, type D3ZoomEvent } from "d3-zoom";
import type { RefObject } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Camera } from "../lib/camera";

export const SMALLEST_ZOOM = 0.1;
const LARGEST_ZOOM = 3;
const LINE_PIXELS = 20;

interface PanZoom {
  /** Sets the camera to a function of its present position and the screen's size. */
  move: (next: (camera: Camera, screen: DOMRect) => Camera) => void;
  zoomBy: (factor: number) => void;
}

/** Dragging and the wheel pan; Ctrl with the wheel, or a pinch, zooms. */
export function usePanZoom(
  screen: RefObject<HTMLElement>,
  onChange: (camera: Camera) => void,
): PanZoom {
  const behaviour = useMemo(
    () =>
      zoom<HTMLElement, unknown>()
        .scaleExtent([SMALLEST_ZOOM, LARGEST_ZOOM])
        .clickDistance(4)
        .wheelDelta((event: WheelEvent) => -Math.max(-0.3, Math.min(0.3, event.deltaY / 50)))
        .filter((event: MouseEvent) =>
          event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button,
        ),
    [],
  );
  behaviour.on("zoom", (event: D3ZoomEvent<HTMLElement, unknown>) => onChange(event.transform));

  const move: PanZoom["move"] = (next) => {
    if (!screen.current) return;
    const { x, y, k } = next(zoomTransform(screen.current), screen.current.getBoundingClientRect());
    behaviour.transform(select(screen.current), zoomIdentity.translate(x, y).scale(k));
  };

  useLayoutEffect(() => {
    if (!screen.current) return;
    select(screen.current)
      .call(behaviour)
      .on("dblclick.zoom", null)
      .on(
        "wheel.pan",
        (event: WheelEvent) => {
          event.preventDefault();
          if (event.ctrlKey || event.metaKey) return;
          const unit = event.deltaMode ? LINE_PIXELS : 1;
          move(({ x, y, k }) => ({ x: x - event.deltaX * unit, y: y - event.deltaY * unit, k }));
        },
        { passive: false },
      );
  }, []);

  const zoomBy = (factor: number) => {
    if (screen.current) behaviour.scaleBy(select(screen.current), factor);
  };
  return { move, zoomBy };
}
