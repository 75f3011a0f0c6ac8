// Which part of the layout shows: screen = world * k + (x, y).
import type { Edge } from "./documents";
import { layOut, type Layout, type Rectangle, type Size } from "./layout";
import type { Node } from "./rows";

export interface Camera {
  x: number;
  y: number;
  k: number;
}

const PADDING = 12;
const LARGEST_FIT = 1.25;
const COMFORTABLE = 0.9;
/** Below this, labels are too small to read. */
export const SMALLEST_READABLE = 0.85;

function fittingScale(content: Size, screen: Size): number {
  return Math.min(
    LARGEST_FIT,
    (screen.width - 2 * PADDING) / content.width,
    (screen.height - 2 * PADDING) / content.height,
  );
}

/** Centres the content. What cannot fit at `smallest` runs off the bottom and the right. */
export function fit(content: Size, screen: Size, smallest: number): Camera {
  const k = Math.max(fittingScale(content, screen), smallest);
  const centre = (spare: number) => Math.round(Math.max(spare / 2, PADDING));
  return {
    k,
    x: centre(screen.width - content.width * k),
    y: centre(screen.height - content.height * k),
  };
}

/** Moves as little as brings the box on screen. */
export function reveal(camera: Camera, box: Rectangle, screen: Size): Camera {
  const { k } = camera;
  const shift = (offset: number, start: number, length: number, room: number) =>
    Math.max(Math.min(offset, room - PADDING - (start + length) * k), PADDING - start * k);
  return {
    k,
    x: shift(camera.x, box.x, box.width, screen.width),
    y: shift(camera.y, box.y, box.height, screen.height),
  };
}

/** Uses longer rows, drawn smaller, only if the graph is otherwise too tall or just fails to be one row. */
export function layOutFor(nodes: readonly Node[], edges: readonly Edge[], screen: Size): Layout {
  const width = screen.width - 2 * PADDING;
  const natural = layOut(nodes, edges, width);
  const snug = natural.rows === 2 ? layOut(nodes, edges, width / COMFORTABLE) : natural;
  if (snug.rows === 1 && fittingScale(snug, screen) >= COMFORTABLE) return snug;
  if (fittingScale(natural, screen) >= 0.95) return natural;
  const wide = layOut(nodes, edges, width / SMALLEST_READABLE);
  return fittingScale(wide, screen) > fittingScale(natural, screen) ? wide : natural;
}
