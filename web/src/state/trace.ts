import { computed, effect, signal } from "@preact/signals";
import type { Diff } from "../lib/changes";
import type { Capture, Graph } from "../lib/documents";
import { selectedId, selectedMoment, view } from "./address";
import { fetchDocument, startLoading, type Loading } from "./api";

export const answer = signal<Loading<{ graph: Graph; capture: Capture; diff?: Diff }>>({
  status: "loading",
});
const attempt = signal(0);
let capture: Capture | undefined;

export const shownGraph = computed(() =>
  answer.value.status === "ready" ? answer.value.document.graph : undefined,
);
export const shownDiff = computed(() =>
  answer.value.status === "ready" ? answer.value.document.diff : undefined,
);
export const selectedBox = computed(() =>
  shownGraph.value?.boxes.find((box) => box.id === selectedId.value),
);

/** The selected box, or else the one that holds the moment chosen in the timeline. */
export const markedBox = computed(() => {
  const moment = selectedMoment.value;
  if (!moment) return selectedBox.value;
  return shownGraph.value?.boxes.find((box) =>
    [box.longest, ...box.members].some(
      ({ actor, start_ns, end_ns }) =>
        actor.id === moment.actor && start_ns <= moment.ns && moment.ns < end_ns,
    ),
  );
});

export function retry(): void {
  attempt.value++;
}

/** Keeps `answer` in step with the address. A slow answer for an earlier view is dropped. */
export function followAddress(): void {
  const request = computed(() => ({ subject: view.value, attempt: attempt.value }));
  effect(() => {
    const { subject } = request.value;
    answer.value = { status: "loading" };
    return startLoading(
      async (abort) => {
        const [graph, facts] = await Promise.all([
          fetchDocument<Graph>("graph", subject, abort),
          capture ?? fetchDocument<Capture>("capture", {}, abort),
        ]);
        capture = facts;
        // The comparison is of the default subjects, and says nothing about any other.
        const compares = capture.has_baseline && !Object.keys(subject).length;
        const diff = compares ? await fetchDocument<Diff>("diff", {}, abort) : undefined;
        return { graph, capture, diff };
      },
      (outcome) => (answer.value = outcome),
    );
  });
}
