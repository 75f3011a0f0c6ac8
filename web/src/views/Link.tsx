import type { AnchorHTMLAttributes } from "preact";
import { go, linkTo, type Move } from "../state/address";

/** A real link, so that it can be copied or opened in another tab. */
export function Link({ to, ...rest }: { to: Move } & AnchorHTMLAttributes<HTMLAnchorElement>) {
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  };
  return <a {...rest} href={linkTo(to)} onClick={follow} />;
}
