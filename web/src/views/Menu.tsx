import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";

/** It closes at Esc, and at a click or focus elsewhere. */
export function Menu({ title, children }: { title: string; children: ComponentChildren }) {
  const menu = useRef<HTMLDetailsElement>(null);
  useEffect(() => {
    const listening = new AbortController();
    const close = (event: Event) => {
      const escapes = event instanceof KeyboardEvent && event.key === "Escape";
      if (!menu.current?.open || (!escapes && menu.current.contains(event.target as Node))) return;
      menu.current.open = false;
      if (escapes) event.preventDefault();
    };
    for (const kind of ["pointerdown", "focusin", "keydown"])
      addEventListener(kind, close, { capture: true, signal: listening.signal });
    return () => listening.abort();
  }, []);
  return (
    <details class="menu" ref={menu}>
      <summary>{title}</summary>
      <div class="popup">{children}</div>
    </details>
  );
}
