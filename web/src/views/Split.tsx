import { STATES, type Split } from "../lib/documents";
import { duration } from "../lib/format";

const statesIn = (split: Split) => STATES.filter((state) => split[`${state}_ns`] > 0);

export function SplitBar({ split }: { split: Split }) {
  return (
    <span class="split-bar">
      {statesIn(split).map((state) => (
        <span key={state} data-state={state} style={{ flexGrow: split[`${state}_ns`] }} />
      ))}
    </span>
  );
}

export function SplitTimes({ split }: { split: Split }) {
  return (
    <ul class="split-times">
      {statesIn(split).map((state) => (
        <li key={state}>
          <i class="swatch" data-state={state} /> {state} <b>{duration(split[`${state}_ns`])}</b>
        </li>
      ))}
    </ul>
  );
}
