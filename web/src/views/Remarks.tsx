import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Finding, Gap, Report } from "../lib/documents";
import { concerns, evidenceOf, worstCaseOf } from "../lib/findings";
import { counted, duration, interval } from "../lib/format";
import { spotlight } from "../state/spotlight";
import { isStandalone } from "../state/standalone";
import "../styles/remarks.css";
import { Link } from "./Link";
import { Sentence } from "./Sentence";

const GAPS_IN_SIGHT = 3;
const WARNINGS = ["lost-events", "incomplete"];

/** At first the text is cut to a line or two. Opening it shows the rest, and the children. */
function Remark(props: { label: string; text: ComponentChildren; children?: ComponentChildren }) {
  return (
    <details>
      <summary>
        <b class="label">{props.label}</b>
        <span class="text">{props.text}</span>
      </summary>
      {props.children}
    </details>
  );
}

function Gaps({ gaps }: { gaps: Gap[] }) {
  const words = gaps.map(
    (gap) => `${interval(gap.start_ns, gap.end_ns)} (${counted(gap.lost_events, "event")})`,
  );
  const rest = words.slice(GAPS_IN_SIGHT).join(", ");
  return (
    <li class="warning" data-kind="gaps">
      <Remark label="Gaps" text={words.slice(0, GAPS_IN_SIGHT).join(", ") + (rest && " and more")}>
        <p>
          {rest && `${rest}. `}The SQL table <code>gaps</code> has them all.
        </p>
      </Remark>
    </li>
  );
}

function FindingView({ finding, summary }: { finding: Finding; summary: string }) {
  const { kind, cost_ns, text, remedy, beside } = finding;
  const worst = worstCaseOf(finding);
  const point = () => {
    if (!beside) spotlight.value = (box) => concerns(finding, box);
  };
  const leave = () => {
    spotlight.value = undefined;
  };
  useEffect(() => leave, []);
  // The sentence above may be this very one.
  const isSaid = text === summary;
  const lead = (
    <>
      <span class="kind">{kind}</span> <Sentence text={isSaid ? remedy : text} />
    </>
  );
  return (
    <li class="finding" data-kind={kind} onPointerEnter={point} onPointerLeave={leave}>
      <Remark label={duration(cost_ns)} text={lead}>
        {!isSaid && <p>{remedy}</p>}
      </Remark>
      {!isStandalone && (
        <span class="actions">
          {worst && <Link to={{ view: worst }}>Worst case</Link>}
          <Link to={evidenceOf(finding)}>Evidence</Link>
        </span>
      )}
    </li>
  );
}

/** What casts doubt on the answer comes first, then the findings, then the rest. */
export function Remarks({ report, gaps }: { report: Report; gaps: Gap[] }) {
  const notes = (warning: boolean) =>
    report.notes
      .filter((note) => WARNINGS.includes(note.kind) === warning)
      .map(({ kind, text }) => (
        <li key={text} class={warning ? "warning" : "note"} data-kind={kind}>
          <Remark label={warning ? "Warning" : "Note"} text={text} />
        </li>
      ));
  return (
    <ul class="remarks" aria-label="Findings and notes">
      {notes(true)}
      {gaps.length > 0 && <Gaps gaps={gaps} />}
      {report.findings.map((finding) => (
        <FindingView key={finding.text} finding={finding} summary={report.summary} />
      ))}
      {report.requests.map(
        ({ group, text }) =>
          group !== undefined && (
            <li key={text} data-kind="requests">
              <Remark label="Requests" text={<Sentence text={text} />} />
            </li>
          ),
      )}
      {notes(false)}
    </ul>
  );
}
