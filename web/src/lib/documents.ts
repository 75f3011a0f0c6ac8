// The server's documents, as docs/http.md describes them. Times are nanoseconds.

export const STATES = ["running", "ready", "waiting", "unknown"] as const;
export type State = (typeof STATES)[number];
export type Split = Record<`${State}_ns`, number>;
export type Evidence = "observed" | "inferred";

/** The query parameters of /api/graph. */
export type View = Readonly<Record<string, string | number>>;

export interface Actor {
  id: number;
  kind: "thread" | "task";
  name: string;
  pid: number | null;
  tid: number | null;
  outside?: true;
}

export interface Frame {
  function: string | null;
  file: string | null;
  line: number | null;
  module: string | null;
  inlined: boolean;
  library: boolean;
}

export interface Place {
  actor: Actor | null;
  cause: string | null;
  resource: string | null;
  site: string | null;
  stack: Frame[];
}

export interface Step extends Place {
  state: State;
  behind?: Actor[];
  syscall?: string | null;
  waker?: Actor | null;
  waker_stack?: Frame[];
  in_transit?: boolean;
  for_room?: boolean;
  ended?: boolean;
  beyond_capture?: string | null;
}

export interface Activity extends Step {
  dur_ns: number;
  count: number;
}

export interface SampledFunction {
  name: string;
  samples: number;
  stack: Frame[];
}

/** A part of one actor's life. */
export interface Stretch {
  actor: Actor;
  start_ns: number;
  end_ns: number;
}

export interface Member extends Stretch {
  dur_ns: number;
  slack_ns: number | null;
  unfold: View | null;
}

export interface Box extends Split {
  id: number;
  kind: "step" | "repeat" | "other" | "part" | "branch" | "group";
  name: string;
  actor: Actor | null;
  command: string | null;
  gist: string | null;
  waiter: string | null;
  text: string;
  critical: boolean;
  evidence: Evidence;
  count: number;
  actors: number;
  start_ns: number;
  end_ns: number;
  dur_ns: number;
  shortest_ns: number;
  longest_ns: number;
  slack_ns: number | null;
  slack_is_least: boolean;
  via: Place[];
  serving: Place[];
  activities: Activity[];
  samples: number;
  functions: SampledFunction[];
  longest: Stretch;
  members: Member[];
  unfold: View | null;
}

export interface Edge {
  from: number;
  to: number;
  kind: string;
  critical: boolean;
  evidence: Evidence;
}

export interface Finding {
  kind: string;
  cost_ns: number;
  text: string;
  remedy: string;
  evidence: { command: string; arguments: string[] };
  beside: boolean;
  culprit: Actor | null;
  delayed: Actor | null;
  resource: string | null;
  site: string | null;
  start_ns: number;
  end_ns: number;
}

export interface Batch {
  text: string;
  phases: { name: string; start_ns: number; dur_ns: number; text: string }[];
}

export interface Report extends Split {
  subject: { label: string; actor: Actor | null; start_ns: number; end_ns: number };
  duration_ns: number;
  summary: string;
  findings: Finding[];
  batches: Batch[];
  joins: { text: string; rounds: number; branches: { text: string }[] }[];
  requests: { group?: number; text: string }[];
  notes: { kind: string; text: string }[];
}

export interface Graph {
  report: Report;
  boxes: Box[];
  edges: Edge[];
}

export interface Gap {
  start_ns: number;
  end_ns: number;
  lost_events: number;
}

export interface Capture {
  capture: Record<string, string | number | null>;
  has_baseline: boolean;
  gaps: Gap[];
}

export type Segment = Stretch & Omit<Step, "actor">;

export interface SegmentDocument {
  segment: (Segment & { since_ns: number }) | null;
  spawned_by: { actor: Actor; stack: Frame[] }[];
}

export interface Waiters {
  complete: boolean;
  count: number;
  waiters: (Segment & { dur_ns: number; count: number; idle: boolean; evidence: Evidence })[];
}

export interface Matches {
  actors: { actor: Actor; dur_ns: number }[];
}
