import type { ComponentChildren } from "preact";
import { Sentence } from "./Sentence";

/** At first the text is cut to a line or two. Opening it shows the rest, and the children. */
export function Remark(props: {
  label: string;
  text: ComponentChildren;
  more?: number;
  children?: ComponentChildren;
}) {
  return (
    <details>
      <summary>
        <b class="label">{props.label}</b>
        <span class="text">{props.text}</span>
        {!!props.more && <span class="more">and {props.more} more</span>}
      </summary>
      {props.children}
    </details>
  );
}

export function Lines({ lines }: { lines: { text: string }[] }) {
  return (
    <ul>
      {lines.map(({ text }, i) => (
        <li key={i}>
          <Sentence text={text} />
        </li>
      ))}
    </ul>
  );
}
