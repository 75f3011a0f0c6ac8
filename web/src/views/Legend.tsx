import { STATES } from "../lib/documents";

const MEANINGS = {
  running: "On a CPU",
  ready: "Could run, but had no CPU",
  waiting: "Blocked on a timer, a lock, I/O or another thread",
  unknown: "Not recorded, as when events were lost",
};

export function Legend() {
  return (
    <ul class="legend" aria-label="Legend">
      <li title="The chain that set the total time. Larger boxes took longer.">
        <i class="key-box critical" /> critical path
      </li>
      <li title="Slack is how much later it could have ended without delaying the path.">
        <i class="key-box" /> side branch, with its slack
      </li>
      <li title="Deduced, rather than seen in the events">
        <i class="key-line" /> inferred
      </li>
      <li title="Several alike parts in one box. Click it to unfold them.">
        <b>×N</b> folded
      </li>
      {STATES.map((state) => (
        <li key={state} title={MEANINGS[state]}>
          <i class="swatch" data-state={state} /> {state}
        </li>
      ))}
    </ul>
  );
}
