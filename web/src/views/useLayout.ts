import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { layOutFor } from "../lib/camera";
import type { Layout, Size } from "../lib/layout";
import type { Drawing } from "../lib/runs";

const RESIZE_PAUSE_MS = 100;

export function boxElement(area: HTMLElement | null, id: number): HTMLElement | undefined {
  return area?.querySelector<HTMLElement>(`[data-node="${id}"]`) ?? undefined;
}

/** The screen's size, were the details closed. */
export function roomIn(area: RefObject<HTMLElement>, screen: RefObject<HTMLElement>): Size {
  return {
    width: area.current?.clientWidth ?? 0,
    height: screen.current?.getBoundingClientRect().height ?? 0,
  };
}

/** Lays out the boxes at the sizes that the browser gave them, and again when the area changes. */
export function useLayout(
  drawing: Drawing,
  area: RefObject<HTMLElement>,
  screen: RefObject<HTMLElement>,
): Layout | undefined {
  const [layout, setLayout] = useState<Layout>();
  useLayoutEffect(() => {
    const update = () => {
      if (!area.current) return;
      const nodes = drawing.boxes.map(({ id, critical }) => {
        const element = boxElement(area.current, id);
        return {
          id,
          critical,
          width: element?.offsetWidth ?? 0,
          height: element?.offsetHeight ?? 0,
        };
      });
      setLayout(layOutFor(nodes, drawing.edges, roomIn(area, screen)));
    };
    const measure = () => `${area.current?.clientWidth ?? 0}x${area.current?.clientHeight ?? 0}`;
    let size = measure();
    let timer: number | undefined;
    const observer = new ResizeObserver(() => {
      if (measure() === size) return;
      size = measure();
      clearTimeout(timer);
      timer = setTimeout(update, RESIZE_PAUSE_MS);
    });
    update();
    if (area.current) observer.observe(area.current);
    return () => {
      clearTimeout(timer);
      observer.disconnect();
    };
  }, [drawing]);
  return layout;
}
