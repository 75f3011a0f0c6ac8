import { useEffect, useState } from "preact/hooks";
import type { Batch, Finding, Gap, Report } from "../lib/documents";
import { concerns, evidenceOf, worstCaseOf } from "../lib/findings";
import { counted, duration, interval } from "../lib/format";
import { view } from "../state/address";
import { spotlight } from "../state/spotlight";
import { isStandalone } from "../state/standalone";
import { shownDiff } from "../state/trace";
import "../styles/remarks.css";
import { Changes } from "./Changes";
import { Link } from "./Link";
import { Lines, Remark } from "./Remark";
import { Sentence } from "./Sentence";

const GAPS_IN_SIGHT = 3;
const FINDINGS_IN_SIGHT = 3;
const WARNINGS = ["lost-events", "incomplete", "overhead"];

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
      <span
        class={beside ? "kind beside" : "kind"}
        title={beside ? "Beside the subject's own path" : undefined}
      >
        {kind}
      </span>{" "}
      <Sentence text={isSaid ? remedy : text} />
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

/** One row for them all, which leaves the height to the graph. */
function Several(props: { kind: string; label: string; lines: { text: string }[] }) {
  const [first, ...rest] = props.lines;
  if (!first) return null;
  return (
    <li class={props.kind} data-kind={props.kind}>
      <Remark label={props.label} text={<Sentence text={first.text} />} more={rest.length}>
        <Lines lines={rest} />
      </Remark>
    </li>
  );
}

/** Each phase opens as that part of the present path. */
function BatchView({ batch, subject }: { batch: Batch; subject: Report["subject"] }) {
  const phases = batch.phases.map(({ name, start_ns, dur_ns }) => ({
    label: `${name} ${duration(dur_ns)}`,
    from: Math.max(start_ns, subject.start_ns),
    to: Math.min(start_ns + dur_ns, subject.end_ns),
  }));
  return (
    <li data-kind="batch">
      <Remark label="Batch" text={<Sentence text={batch.text} />}>
        <Lines lines={batch.phases} />
      </Remark>
      <span class="actions">
        {phases.map(
          ({ label, from, to }) =>
            from < to && (
              <span key={label}>
                <Link to={{ view: { ...view.value, from, to } }}>{label}</Link>
              </span>
            ),
        )}
      </span>
    </li>
  );
}

/** What casts doubt on the answer comes first, then the findings, then the rest. */
export function Remarks({ report, gaps }: { report: Report; gaps: Gap[] }) {
  const [showsAll, setShowsAll] = useState(report.findings.length <= FINDINGS_IN_SIGHT + 1);
  const findings = showsAll ? report.findings : report.findings.slice(0, FINDINGS_IN_SIGHT);
  const hidden = report.findings.length - findings.length;
  const warnings = report.notes.filter(({ kind }) => WARNINGS.includes(kind));
  return (
    <ul class="remarks" aria-label="Findings and notes">
      {warnings.map(({ kind, text }) => (
        <li key={text} class="warning" data-kind={kind}>
          <Remark label="Warning" text={text} />
        </li>
      ))}
      {gaps.length > 0 && <Gaps gaps={gaps} />}
      {shownDiff.value && <Changes diff={shownDiff.value} />}
      {findings.map((finding) => (
        <FindingView key={finding.text} finding={finding} summary={report.summary} />
      ))}
      {hidden > 0 && (
        <li>
          <button class="more" onClick={() => setShowsAll(true)}>
            Show {hidden} more findings
          </button>
        </li>
      )}
      {report.batches.map((batch, i) => (
        <BatchView key={i} batch={batch} subject={report.subject} />
      ))}
      {/* The graph shows a single round's branches already. */}
      {report.joins.map(
        ({ text, rounds, branches }, i) =>
          rounds > 1 && (
            <li key={i} data-kind="join">
              <Remark label="Join" text={<Sentence text={text} />}>
                <Lines lines={branches} />
              </Remark>
            </li>
          ),
      )}
      <Several
        kind="requests"
        label="Requests"
        lines={report.requests.filter(({ group }) => group !== undefined)}
      />
      <Several
        kind="note"
        label="Note"
        lines={report.notes.filter(({ kind }) => !WARNINGS.includes(kind))}
      />
    </ul>
  );
}
