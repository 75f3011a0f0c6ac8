import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { fit, reveal, SMALLEST_READABLE } from "../lib/camera";
import type { Graph } from "../lib/documents";
import { emphasisOf } from "../lib/emphasis";
import { selectBox, selectedMoment } from "../state/address";
import { markedBox } from "../state/trace";
import { BoxView } from "./BoxView";
import { BoxDetails, MomentDetails } from "./details/Details";
import { Edges } from "./Edges";
import { Legend } from "./Legend";
import { boxElement, roomIn, useLayout } from "./useLayout";
import { SMALLEST_ZOOM, usePanZoom } from "./usePanZoom";
import { useShortcuts } from "./useShortcuts";

const ZOOM_STEP = 1.25;

/** `above` shares its column, so that the details get the height of both. */
export function GraphView({ graph, above }: { graph: Graph; above: ComponentChildren }) {
  const area = useRef<HTMLDivElement>(null);
  const screen = useRef<HTMLDivElement>(null);
  const world = useRef<HTMLDivElement>(null);
  // The layout is for the whole area, so that opening the details rearranges nothing.
  const layout = useLayout(graph, area, screen);
  const [continuesBelow, setContinuesBelow] = useState(false);
  const { move, zoomBy } = usePanZoom(screen, ({ x, y, k }) => {
    world.current?.style.setProperty("transform", `translate(${x}px, ${y}px) scale(${k})`);
    setContinuesBelow(y + (layout?.height ?? 0) * k > (screen.current?.clientHeight ?? 0));
  });
  const selected = markedBox.value;
  const moment = selectedMoment.value;
  const wholeNs = graph.report.duration_ns;

  const showAll = () => {
    if (layout) move((_, size) => fit(layout, size, SMALLEST_ZOOM));
  };
  const show = (id: number) => {
    const place = layout?.boxes.get(id);
    if (!layout || !place) return;
    move((camera, size) => {
      const wholeWidthFits = layout.width * camera.k <= size.width;
      return reveal(
        wholeWidthFits ? reveal(camera, { ...place, x: 0, width: layout.width }, size) : camera,
        place,
        size,
      );
    });
  };
  const step = (by: number) => {
    const next = graph.boxes[selected ? graph.boxes.indexOf(selected) + by : 0];
    if (!next) return;
    selectBox(next.id);
    boxElement(area.current, next.id)?.focus({ preventScroll: true });
  };

  useLayoutEffect(() => {
    const size = roomIn(area, screen);
    if (layout) move(() => fit(layout, size, SMALLEST_READABLE));
  }, [layout]);
  useLayoutEffect(() => {
    if (selected) show(selected.id);
  }, [layout, selected]);
  useShortcuts({
    ArrowRight: () => step(1),
    ArrowLeft: () => step(-1),
    Escape: () => selectBox(null),
    "+": () => zoomBy(ZOOM_STEP),
    "=": () => zoomBy(ZOOM_STEP),
    "-": () => zoomBy(1 / ZOOM_STEP),
    "0": showAll,
  });

  return (
    <>
      <div class="workspace" ref={area}>
        <div class="column">
          {above}
          <div class="screen" ref={screen} role="group" aria-label="Graph of waits">
            <div class="world" ref={world}>
              {layout && <Edges layout={layout} />}
              {graph.boxes.map((box) => (
                <BoxView
                  key={box.id}
                  box={box}
                  emphasis={emphasisOf(box, graph.boxes, wholeNs)}
                  wholeNs={wholeNs}
                  place={layout?.boxes.get(box.id)}
                  onKeyboardFocus={() => show(box.id)}
                />
              ))}
            </div>
            {continuesBelow && <span class="continues">↓ Scroll for more</span>}
          </div>
        </div>
        {moment ? (
          <MomentDetails key={`${moment.actor}-${moment.ns}`} moment={moment} />
        ) : (
          selected && <BoxDetails key={selected.id} box={selected} report={graph.report} />
        )}
      </div>
      <footer class="footer">
        <Legend />
        <div class="actions">
          {!selected && <span class="hint">Click a box for its stacks</span>}
          <button aria-label="Zoom out" title="Zoom out (-)" onClick={() => zoomBy(1 / ZOOM_STEP)}>
            −
          </button>
          <button aria-label="Zoom in" title="Zoom in (+)" onClick={() => zoomBy(ZOOM_STEP)}>
            +
          </button>
          <button title="Show the whole graph (0)" onClick={showAll}>
            Fit
          </button>
        </div>
      </footer>
    </>
  );
}
