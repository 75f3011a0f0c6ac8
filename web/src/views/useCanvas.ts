import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { theme } from "../state/theme";

export interface Size {
  width: number;
  height: number;
}

/** Draws in CSS pixels, with the theme's colours. */
export interface Pen {
  context: CanvasRenderingContext2D;
  /** A variable of theme.css, without its dashes. */
  colour: (name: string) => string;
}

export function useSize(element: RefObject<HTMLElement>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observed = element.current;
    if (!observed) return undefined;
    const measure = () => setSize({ width: observed.clientWidth, height: observed.clientHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(observed);
    measure();
    return () => observer.disconnect();
  }, []);
  return size;
}

/** Draws the canvas afresh when its size, the theme or one of `inputs` changes. */
export function useCanvas(size: Size, draw: (pen: Pen) => void, inputs: unknown[]) {
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context || size.width <= 0 || size.height <= 0) return;
    context.canvas.width = Math.round(size.width * devicePixelRatio);
    context.canvas.height = Math.round(size.height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(context.canvas);
    context.font = `11px ${style.fontFamily}`;
    context.textBaseline = "middle";
    draw({ context, colour: (name) => style.getPropertyValue(`--${name}`) });
  }, [size.width, size.height, theme.value, ...inputs]);
  return canvas;
}
