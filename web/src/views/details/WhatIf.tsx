import { useState } from "preact/hooks";
import { selectorsOf, type Outcome, type Prediction } from "../../lib/changes";
import type { Box } from "../../lib/documents";
import { duration, percent } from "../../lib/format";
import { view } from "../../state/address";
import { Pending } from "../Message";
import { Sentence } from "../Sentence";
import { useDocument } from "../useDocument";

// The inset is half of a slider's thumb, so that the dot stands over it.
const [WIDTH, HEIGHT, INSET] = [380, 70, 8];

function outcomeSentence(outcome: Outcome, baselineNs: number): string {
  const { predicted_ns, gain_ns, predicted_p50_ns, predicted_p99_ns, bottleneck } = outcome;
  const gain = `${duration(Math.abs(gain_ns))} (${percent(Math.abs(gain_ns), baselineNs)})`;
  return [
    Math.abs(gain_ns) < baselineNs / 1000
      ? `the subject would take ${duration(predicted_ns)}, as before.`
      : `the subject would take ${duration(predicted_ns)}: ${gain} ${gain_ns > 0 ? "less" : "more"}.`,
    bottleneck?.takes_over && `Then ${bottleneck.name} takes over.`,
    predicted_p50_ns !== undefined &&
      predicted_p99_ns !== undefined &&
      `Its group's p50 would be ${duration(predicted_p50_ns)}, and its p99 ${duration(predicted_p99_ns)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function Curve({
  prediction,
  chosen,
}: {
  prediction: Prediction;
  chosen: Prediction["curve"][number];
}) {
  const gains = prediction.curve.map(({ gain_ns }) => gain_ns);
  // A gain that is nothing beside the subject must not fill the plot.
  const [least, most] = [Math.min(0, ...gains), Math.max(prediction.baseline_ns / 20, 1, ...gains)];
  const x = (share: number) => INSET + (share / 100) * (WIDTH - 2 * INSET);
  const y = (gain: number) =>
    HEIGHT - INSET - ((gain - least) / (most - least)) * (HEIGHT - 2 * INSET);
  return (
    <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label="Gain against speed-up">
      <line x1={x(0)} x2={x(100)} y1={y(0)} y2={y(0)} />
      <text x={INSET} y={12}>
        Gain, at most {duration(Math.max(0, ...gains))}
      </text>
      <polyline
        points={prediction.curve.map((at) => `${x(at.percent)},${y(at.gain_ns)}`).join(" ")}
      />
      <circle cx={x(chosen.percent)} cy={y(chosen.gain_ns)} r={4} />
    </svg>
  );
}

/** The whole curve comes in one answer, so the slider asks for nothing. */
function Slider({ selector }: { selector: string }) {
  const loading = useDocument<Prediction>("whatif", { ...view.value, speedup: `50%@${selector}` });
  const [place, setPlace] = useState<number>();
  if (loading.status !== "ready") return <Pending loading={loading} />;
  const { curve, baseline_ns, caveats } = loading.document;
  const index = place ?? Math.floor(curve.length / 2);
  const chosen = curve[index];
  if (!chosen) return <p>This subject cannot be replayed.</p>;
  return (
    <>
      <Curve prediction={loading.document} chosen={chosen} />
      <input
        type="range"
        aria-label="Speed-up"
        aria-valuetext={`${chosen.percent}%`}
        max={curve.length - 1}
        value={index}
        onInput={(event) => setPlace(event.currentTarget.valueAsNumber)}
      />
      <p role="status">
        With <b>{chosen.percent}%</b> off its time,{" "}
        <Sentence text={outcomeSentence(chosen, baseline_ns)} />
      </p>
      <p class="muted">{["A prediction, from replaying the trace.", ...caveats].join(" ")}</p>
    </>
  );
}

export function WhatIf({ box }: { box: Box }) {
  const selectors = [...selectorsOf(box)];
  const [isOpen, setIsOpen] = useState(false);
  const [selector, setSelector] = useState(selectors[0]?.[0] ?? "");
  return (
    <details class="what-if" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>What if it were faster?</summary>
      {isOpen && (
        <div class="answer">
          <select
            aria-label="What to speed up"
            value={selector}
            onChange={(event) => setSelector(event.currentTarget.value)}
          >
            {selectors.map(([value, label]) => (
              <option key={value} value={value}>
                {label}
              </option>
            ))}
          </select>
          <Slider selector={selector} />
        </div>
      )}
    </details>
  );
}
