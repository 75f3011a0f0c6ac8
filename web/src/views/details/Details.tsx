import type { ComponentChildren } from "preact";
import type { Moment } from "../../lib/address";
import type { Box, Report, SegmentDocument } from "../../lib/documents";
import {
  activityTitle,
  actorIdentity,
  boxSlack,
  boxTime,
  duration,
  interval,
  percent,
} from "../../lib/format";
import { selectBox } from "../../state/address";
import { isStandalone } from "../../state/standalone";
import { Pending } from "../Message";
import { SplitBar, SplitTimes } from "../Split";
import { useDocument } from "../useDocument";
import { Activities, ActivityFacts, OuterWaits, SampledFunctions } from "./Activities";
import { Members } from "./Members";
import { Ancestors, RawEvents } from "./Origins";
import { Questions, viewOf } from "./Questions";
import { WhatIf } from "./WhatIf";

function Panel({
  title,
  closes = true,
  children,
}: {
  title: string;
  closes?: boolean;
  children: ComponentChildren;
}) {
  return (
    <aside class="details" aria-label="Details">
      <div class="title">
        <h2>{title}</h2>
        {closes && (
          <button aria-label="Close" title="Close (Esc)" onClick={() => selectBox(null)}>
            ×
          </button>
        )}
      </div>
      {children}
    </aside>
  );
}

function Facts({ facts }: { facts: Record<string, string | false | null> }) {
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

function boxFacts(box: Box, wholeNs: number) {
  const standing = box.critical
    ? `${percent(box.dur_ns, wholeNs)} of the critical path`
    : `off the path, ${boxSlack(box)}`;
  return {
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
}

/** A box that counts several things is asked about by its longest. */
export function BoxDetails({ box, report, closes }: { box: Box; report: Report; closes: boolean }) {
  const { longest } = box;
  const loading = useDocument<SegmentDocument>("segment", {
    actor: longest.actor.id,
    at: longest.start_ns,
  });
  const origins = loading.status === "ready" ? loading.document : undefined;
  // A stay on the path mostly begins at a wakeup, and the wait before it is the one in question.
  const since = Math.max(origins?.segment?.since_ns ?? longest.start_ns, report.subject.start_ns);
  const why = box.critical
    ? loading.status !== "loading" && viewOf({ ...longest, start_ns: since })
    : (box.unfold ?? box.members[0]?.unfold);
  return (
    <Panel closes={closes} title={box.name + (box.count > 1 ? ` ×${box.count}` : "")}>
      <p>{box.text}</p>
      <Questions unfold={box.critical ? box.unfold : null} why={why || null} awaited={longest} />
      {box.count > 1 && !isStandalone && (
        <p class="muted">Why and who are asked of the longest of the {box.count}.</p>
      )}
      {!isStandalone && <WhatIf box={box} />}
      <Facts facts={boxFacts(box, report.duration_ns)} />
      <SplitBar split={box} />
      <SplitTimes split={box} />
      {!box.critical && box.count > 1 && (
        <p class="muted">These times are sums over the members.</p>
      )}
      {!box.critical && <Members box={box} />}
      <Activities box={box} />
      <SampledFunctions box={box} />
      <OuterWaits title="Held up by this" waits={box.via} />
      <OuterWaits title="Waiting for its reply" waits={box.serving} />
      {box.critical && <Members box={box} />}
      {box.actor && origins && <Ancestors ancestors={origins.spawned_by} />}
      {!isStandalone && <RawEvents stretch={box.actor ? { ...box, actor: box.actor } : longest} />}
    </Panel>
  );
}

export function MomentDetails({ moment }: { moment: Moment }) {
  const loading = useDocument<SegmentDocument>("segment", {
    actor: moment.actor,
    at: Math.round(moment.ns),
  });
  const segment = loading.status === "ready" ? loading.document.segment : undefined;
  if (loading.status !== "ready" || !segment)
    return (
      <Panel title="Segment">
        {segment === null ? (
          <p>That actor was not alive at that time.</p>
        ) : (
          <Pending loading={loading} />
        )}
      </Panel>
    );
  const { actor, start_ns, end_ns, since_ns } = segment;
  return (
    <Panel title={actor.name}>
      <p>
        <i class="swatch" data-state={segment.state} /> <b>{duration(end_ns - start_ns)}</b>{" "}
        {activityTitle(segment)} <span class="muted">{segment.site}</span>
      </p>
      <Questions
        unfold={null}
        why={viewOf({ actor, start_ns: since_ns, end_ns })}
        awaited={segment}
      />
      <Facts
        facts={{
          When: `${interval(start_ns, end_ns)} into the trace`,
          Actor: actorIdentity(actor),
        }}
      />
      <ActivityFacts activity={segment} />
      <Ancestors ancestors={loading.document.spawned_by} />
      <RawEvents stretch={segment} />
    </Panel>
  );
}
