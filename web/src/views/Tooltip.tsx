import { useLayoutEffect, useRef } from "preact/hooks";
import "../styles/tooltip.css";

const OFFSET = 14;

/** Stands above a point of the window, and never outside that. Its first line is its title. */
export function Tooltip({ x, y, lines }: { x: number; y: number; lines: readonly string[] }) {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!box.current) return;
    const { offsetWidth, offsetHeight, style } = box.current;
    const above = y - OFFSET - offsetHeight;
    style.left = `${Math.max(Math.min(x + OFFSET, innerWidth - OFFSET - offsetWidth), 0)}px`;
    style.top = `${above < 0 ? y + OFFSET : above}px`;
  });
  return (
    <div class="tooltip" role="tooltip" aria-live="polite" ref={box}>
      {lines.map((line, i) => (
        <p key={i}>{line}</p>
      ))}
    </div>
  );
}
