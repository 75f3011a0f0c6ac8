import { useEffect } from "preact/hooks";
import type { Report } from "../lib/documents";
import { duration } from "../lib/format";
import { isDefaultView } from "../state/address";
import { Sentence } from "./Sentence";
import { SplitTimes } from "./Split";
import { Link } from "./Link";

export function Header({ report }: { report: Report }) {
  const { label } = report.subject;
  useEffect(() => {
    document.title = `${label} · whywait`;
  }, [label]);
  return (
    <header class="header">
      <div class="subject">
        {!isDefaultView.value && (
          <nav>
            <Link to={{ view: {} }}>Overview</Link> ›
          </nav>
        )}
        <h1 title={label}>{label}</h1>
        <strong class="total">{duration(report.duration_ns)}</strong>
        <SplitTimes split={report} />
      </div>
      <p class="summary">
        <Sentence text={report.summary} />
      </p>
    </header>
  );
}
