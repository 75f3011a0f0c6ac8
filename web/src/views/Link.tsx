import type { AnchorHTMLAttributes } from "preact";
import { go, linkTo, type Move } from "../state/address";
import { canOpen, isStandalone } from "../state/standalone";

const canFollow = ({ view, tab }: Move) => !isStandalone || (!tab && (!view || canOpen(view)));

/** A real link, so that it can be copied or opened in another tab; or text, if it leads nowhere. */
export function Link({ to, ...rest }: { to: Move } & AnchorHTMLAttributes) {
  if (!canFollow(to)) return <>{rest.children}</>;
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  };
  return <a {...rest} href={linkTo(to)} onClick={follow} />;
}
