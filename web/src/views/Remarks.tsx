import type { Gap, Report } from "../lib/documents";
import { counted, duration, interval } from "../lib/format";

const GAPS_IN_SIGHT = 3;
const WARNINGS = ["lost-events", "incomplete"];

const describe = (gap: Gap) =>
  `${interval(gap.start_ns, gap.end_ns)} (${counted(gap.lost_events, "event")})`;

function Gaps({ gaps }: { gaps: Gap[] }) {
  const first = gaps.slice(0, GAPS_IN_SIGHT).map(describe).join(", ");
  const rest = gaps.slice(GAPS_IN_SIGHT);
  return (
    <li class="warning" data-kind="gaps">
      <b>Gaps</b>
      {rest.length ? (
        <details>
          <summary>{first} and more</summary>
          {rest.map(describe).join(", ")}. The SQL table <code>gaps</code> has them all.
        </details>
      ) : (
        first
      )}
    </li>
  );
}

/** What casts doubt on the answer comes first, then the findings, then other notes. */
export function Remarks({ report, gaps }: { report: Report; gaps: Gap[] }) {
  if (!report.findings.length && !report.notes.length && !gaps.length) return null;
  const notes = (warning: boolean) =>
    report.notes
      .filter((note) => WARNINGS.includes(note.kind) === warning)
      .map(({ kind, text }) => (
        <li key={text} class={warning ? "warning" : "note"} data-kind={kind}>
          <b>{warning ? "Warning" : "Note"}</b>
          {text}
        </li>
      ));
  return (
    <ul class="remarks" aria-label="Findings and notes">
      {notes(true)}
      {gaps.length > 0 && <Gaps gaps={gaps} />}
      {report.findings.map(({ kind, cost_ns, text }) => (
        <li key={text} class="finding" data-kind={kind}>
          <b>{duration(cost_ns)}</b>
          {text}
        </li>
      ))}
      {notes(false)}
    </ul>
  );
}
