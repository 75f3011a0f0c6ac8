import { STATES } from "../lib/documents";
import { shownDiff } from "../state/trace";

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
        <i class="key-box critical" /> <span>critical path</span>
      </li>
      <li title="Slack is how much later it could have ended without delaying the path.">
        <i class="key-box" /> <span>side branch, with its slack</span>
      </li>
      <li title="Deduced, rather than seen in the events">
        <i class="key-line" /> <span>inferred</span>
      </li>
      <li title="Events were lost or not recorded for most of its time">
        <i class="key-box gap" /> <span>gap</span>
      </li>
      <li title="Several alike parts in one box. Click it to unfold them.">
        <b>×N</b> <span>folded</span>
      </li>
      {shownDiff.value && (
        <li title="How the time of all actors of that name on the path changed. It is shown on their longest box.">
          <i class="key-box" data-trend="grew" /> <span>▲ grew</span>{" "}
          <i class="key-box" data-trend="shrank" /> <span>▼ shrank</span>
        </li>
      )}
      {STATES.map((state) => (
        <li key={state} title={MEANINGS[state]}>
          <i class="swatch" data-state={state} /> <span>{state}</span>
        </li>
      ))}
    </ul>
  );
}
