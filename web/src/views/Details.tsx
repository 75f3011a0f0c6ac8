import type { Box } from "../lib/documents";
import { actorIdentity, boxSlack, boxTime, duration, interval, percent } from "../lib/format";
import { selectBox } from "../state/address";
import { Activities, OuterWaits, SampledFunctions } from "./Activities";
import { SplitBar, SplitTimes } from "./Split";
import { Link } from "./Link";

function Facts({ box, wholeNs }: { box: Box; wholeNs: number }) {
  const standing = box.critical
    ? `${percent(box.dur_ns, wholeNs)} of the critical path`
    : `off the path, ${boxSlack(box)}`;
  const facts = {
    Time: `${boxTime(box)}, ${standing}`,
    Each:
      box.critical &&
      box.count > 1 &&
      `${duration(box.shortest_ns)} to ${duration(box.longest_ns)}`,
    When: `${interval(box.start_ns, box.end_ns)} into the trace`,
    Actor: box.actor && actorIdentity(box.actor),
    Command: box.command,
    Evidence: box.evidence === "inferred" && "mostly inferred",
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([term, value]) =>
          value && (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Members({ box }: { box: Box }) {
  if (!box.members.length) return null;
  const longestFirst = [...box.members].sort((a, b) => b.dur_ns - a.dur_ns);
  return (
    <section>
      <h3>Members{box.members.length < box.count && ` (${box.members.length} of ${box.count})`}</h3>
      <table class="members">
        <thead>
          <tr>
            <th>Name</th>
            <th>Time</th>
            <th>Slack</th>
          </tr>
        </thead>
        <tbody>
          {longestFirst.map(({ actor, dur_ns, slack_ns, unfold }, i) => (
            <tr key={i}>
              <td>{unfold ? <Link to={{ view: unfold }}>{actor?.name}</Link> : actor?.name}</td>
              <td>{duration(dur_ns)}</td>
              <td>{slack_ns === null ? "–" : duration(slack_ns)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

export function Details({ box, wholeNs }: { box: Box; wholeNs: number }) {
  return (
    <aside class="details" aria-label="Details">
      <div class="title">
        <h2>
          {box.name}
          {box.count > 1 && ` ×${box.count}`}
        </h2>
        {box.unfold && (
          <Link to={{ view: box.unfold }}>{box.critical ? "Unfold" : "Show its own path"}</Link>
        )}
        <button aria-label="Close" title="Close (Esc)" onClick={() => selectBox(null)}>
          ×
        </button>
      </div>
      <p>{box.text}</p>
      <Facts box={box} wholeNs={wholeNs} />
      <SplitBar split={box} />
      <SplitTimes split={box} />
      {!box.critical && box.count > 1 && (
        <p class="muted">These times are sums over the members.</p>
      )}
      <Activities box={box} />
      <SampledFunctions box={box} />
      <OuterWaits title="Held up by this" waits={box.via} />
      <OuterWaits title="Waiting for its reply" waits={box.serving} />
      <Members box={box} />
    </aside>
  );
}
