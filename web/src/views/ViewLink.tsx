import type { ComponentChildren } from "preact";
import type { View } from "../lib/documents";
import { linkTo, openView } from "../state/address";

/** A real link, so that it can be copied or opened in another tab. */
export function ViewLink({ view, children }: { view: View; children: ComponentChildren }) {
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openView(view);
  };
  return (
    <a href={linkTo(view)} onClick={follow}>
      {children}
    </a>
  );
}
