import { computed, effect, signal } from "@preact/signals";
import type { Capture, Graph } from "../lib/documents";
import { linkTo, selectedId, viewQuery } from "./address";
import { fetchDocument } from "./api";

export type Answer =
  | { status: "loading" }
  | { status: "failed"; message: string }
  | { status: "ready"; graph: Graph; capture: Capture };

export const answer = signal<Answer>({ status: "loading" });
const attempt = signal(0);
let capture: Capture | undefined;

export const selectedBox = computed(() =>
  answer.value.status === "ready"
    ? answer.value.graph.boxes.find((box) => box.id === selectedId.value)
    : undefined,
);

export function retry(): void {
  attempt.value++;
}

async function load(query: string, abort: AbortSignal): Promise<Answer> {
  try {
    const [graph, facts] = await Promise.all([
      fetchDocument<Graph>("graph", query, abort),
      capture ?? fetchDocument<Capture>("capture", linkTo({}), abort),
    ]);
    capture = facts;
    return { status: "ready", graph, capture };
  } catch (error) {
    return { status: "failed", message: error instanceof Error ? error.message : String(error) };
  }
}

/** Keeps `answer` in step with the address. A slow answer for an earlier view is dropped. */
export function followAddress(): void {
  const request = computed(() => ({ query: viewQuery.value, attempt: attempt.value }));
  effect(() => {
    const controller = new AbortController();
    answer.value = { status: "loading" };
    void load(request.value.query, controller.signal).then((result) => {
      if (!controller.signal.aborted) answer.value = result;
    });
    return () => controller.abort();
  });
}
