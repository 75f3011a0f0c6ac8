import { useEffect } from "preact/hooks";
import type { Report } from "../lib/documents";
import { duration } from "../lib/format";
import { isDefaultView } from "../state/address";
import { SplitTimes } from "./Split";
import { ViewLink } from "./ViewLink";

export function Header({ report }: { report: Report }) {
  const { label } = report.subject;
  useEffect(() => {
    document.title = `${label} · whywait`;
  }, [label]);
  return (
    <header class="header">
      <div class="subject">
        <span class="brand">whywait</span>
        {!isDefaultView.value && (
          <nav>
            <ViewLink view={{}}>Whole trace</ViewLink> ›
          </nav>
        )}
        <h1 title={label}>{label}</h1>
        <strong class="total">{duration(report.duration_ns)}</strong>
        <SplitTimes split={report} />
      </div>
      <p class="summary">{report.summary}</p>
    </header>
  );
}
