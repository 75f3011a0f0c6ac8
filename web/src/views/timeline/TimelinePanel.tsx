import { useState } from "preact/hooks";
import type { Graph } from "../../lib/documents";
import { counted, interval } from "../../lib/format";
import { within, zoomed, type Range } from "../../lib/range";
import { rangeOf, type Timeline } from "../../lib/timeline";
import { go, setting } from "../../state/address";
import "../../styles/timeline.css";
import { useRange } from "../useRange";
import { Lanes } from "./Lanes";
import { ZOOM_STEP } from "./useGestures";

const resize = (size: "hidden" | "tall" | null) => go({ settings: { timeline: size } }, "replace");

function status({ lane_count, wakes }: Timeline): string {
  return counted(lane_count, "lane") + (wakes ? "" : "; zoom in for wake arrows");
}

/** When the subject happened. The graph takes the height that this leaves. */
export function TimelinePanel({ graph }: { graph: Graph }) {
  const size = setting("timeline");
  const [hidden, tall] = [size === "hidden", size === "tall"];
  const [timeline, setTimeline] = useState<Timeline>();
  const [chosen, choose] = useRange("view_time");
  const subject = rangeOf(graph.report.subject);
  const fitted = { ...subject, end: Math.max(subject.end, subject.start + 1) };
  const trace = { start: 0, end: Math.max(timeline?.trace_ns ?? chosen?.end ?? 0, fitted.end) };
  const range = chosen ?? fitted;
  const show = (wanted: Range | null) => choose(wanted && within(wanted, trace));
  return (
    <section class={tall ? "timeline tall" : "timeline"} aria-label="Timeline">
      <div class="timeline-bar">
        <button aria-expanded={!hidden} onClick={() => resize(hidden ? null : "hidden")}>
          {hidden ? "▸" : "▾"} Timeline
        </button>
        <span class="shown">{interval(range.start, range.end)}</span>
        {!hidden && (
          <>
            <span class="muted">{timeline && status(timeline)}</span>
            <span class="hint">Drag to explain a range · Ctrl+wheel zooms · Shift+drag pans</span>
            <button aria-label="Show more time" onClick={() => show(zoomed(range, 1 / ZOOM_STEP))}>
              −
            </button>
            <button aria-label="Show less time" onClick={() => show(zoomed(range, ZOOM_STEP))}>
              +
            </button>
            <button title="Show the subject's time" onClick={() => show(null)}>
              Subject
            </button>
            <button title="Show the whole trace's time" onClick={() => show(trace)}>
              All
            </button>
            <button onClick={() => resize(tall ? null : "tall")}>
              {tall ? "Shorter" : "Taller"}
            </button>
          </>
        )}
      </div>
      {!hidden && <Lanes range={range} show={show} onLoad={setTimeline} />}
    </section>
  );
}
