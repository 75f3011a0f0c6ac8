import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { fit, reveal, SMALLEST_READABLE } from "../lib/camera";
import type { Box, Graph } from "../lib/documents";
import { drawingOf, type Drawing } from "../lib/runs";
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

/** Selecting a box of a run opens that run for good. */
function useDrawing(graph: Graph, selected: Box | undefined): Drawing {
  const opened = useRef<number[]>([]);
  const runs = useMemo(() => [...drawingOf(graph, []).runs.values()], [graph]);
  const first = runs.find((run) => selected && run.includes(selected))?.[0]?.id;
  if (first !== undefined && !opened.current.includes(first))
    opened.current = [...opened.current, first];
  return useMemo(() => drawingOf(graph, opened.current), [graph, opened.current]);
}

/** `above` shares its column, so that the details get the height of both. */
export function GraphView({ graph, above }: { graph: Graph; above: ComponentChildren }) {
  const selected = markedBox.value;
  const drawing = useDrawing(graph, selected);
  // A lone box leaves nothing to choose, and plenty of room.
  const lone = graph.boxes.length === 1 ? graph.boxes[0] : undefined;
  const detailed = selected ?? lone;
  const area = useRef<HTMLDivElement>(null);
  const screen = useRef<HTMLDivElement>(null);
  const world = useRef<HTMLDivElement>(null);
  // The layout is for the whole area, so that opening the details rearranges nothing.
  const layout = useLayout(drawing, area, screen);
  const wantsFocus = useRef(false);
  const [continuesBelow, setContinuesBelow] = useState(false);
  const { move, zoomBy } = usePanZoom(screen, ({ x, y, k }) => {
    world.current?.style.setProperty("transform", `translate(${x}px, ${y}px) scale(${k})`);
    setContinuesBelow(y + (layout?.height ?? 0) * k > (screen.current?.clientHeight ?? 0));
  });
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
    const next = drawing.boxes[selected ? drawing.boxes.indexOf(selected) + by : 0];
    if (!next) return;
    const run = drawing.runs.get(next.id);
    selectBox((run?.at(by > 0 ? 0 : -1) ?? next).id);
    wantsFocus.current = true;
  };

  useLayoutEffect(() => {
    const size = roomIn(area, screen);
    if (layout) move((_, free) => fit(layout, lone ? free : size, SMALLEST_READABLE));
  }, [layout]);
  useLayoutEffect(() => {
    if (!selected || !layout?.boxes.has(selected.id)) return;
    show(selected.id);
    if (wantsFocus.current) boxElement(area.current, selected.id)?.focus({ preventScroll: true });
    wantsFocus.current = false;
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
              {drawing.boxes.map((box) => (
                <BoxView
                  key={box.id}
                  box={box}
                  drawing={drawing}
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
          detailed && (
            <BoxDetails key={detailed.id} box={detailed} report={graph.report} closes={!lone} />
          )
        )}
      </div>
      <footer class="footer">
        <Legend />
        <div class="actions">
          {!detailed && <span class="hint">Click a box for its stacks</span>}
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
