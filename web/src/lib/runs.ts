// In a long path, short boxes that follow each other share one box until it is opened.
import { STATES, type Box, type Edge, type Graph } from "./documents";
import { isShort } from "./emphasis";
import { duration } from "./format";

/** A path of no more boxes than this is drawn whole. */
const UNCROWDED = 12;

export interface Drawing {
  boxes: Box[];
  edges: Edge[];
  /** What each shared box stands for, by its id, which is that of the longest of them. */
  runs: Map<number, Box[]>;
}

function findRuns({ boxes, report }: Graph): Box[][] {
  const chain = boxes.filter((box) => box.critical);
  const runs: Box[][] = [[]];
  for (const box of chain.length > UNCROWDED ? chain : []) {
    if (isShort(box, report.duration_ns)) runs.at(-1)?.push(box);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 1);
}

function sharedBox(run: Box[]): Box {
  const longest = run.reduce((best, box) => (box.dur_ns > best.dur_ns ? box : best));
  const sum = (value: (box: Box) => number) => run.reduce((ns, box) => ns + value(box), 0);
  const ns = sum((box) => box.dur_ns);
  const inferred = sum((box) => (box.evidence === "inferred" ? box.dur_ns : 0));
  return {
    ...longest,
    ...Object.fromEntries(STATES.map((state) => [`${state}_ns`, sum((box) => box[`${state}_ns`])])),
    kind: "other",
    name: `${run.length} short steps`,
    text: `Click to show them: ${run.map((box) => `${box.name} ${duration(box.dur_ns)}`).join(", ")}`,
    dur_ns: ns,
    evidence: inferred > ns / 2 ? "inferred" : "observed",
    count: 1,
    actors: 1,
    actor: null,
    gist: null,
    waiter: null,
    activities: [],
  };
}

/** A run that holds one of the `opened` boxes is drawn box by box. */
export function drawingOf(graph: Graph, opened: readonly number[]): Drawing {
  const closed = findRuns(graph).filter((run) => !run.some(({ id }) => opened.includes(id)));
  const shared = closed.map((run) => ({ run, box: sharedBox(run) }));
  const hosts = new Map(shared.flatMap(({ run, box }) => run.map(({ id }) => [id, box] as const)));
  const hostOf = (id: number) => hosts.get(id)?.id ?? id;
  const edges = graph.edges.map((edge) => ({
    ...edge,
    from: hostOf(edge.from),
    to: hostOf(edge.to),
  }));
  // This drops the edges within a run, and the start of a branch that would return to its source.
  const loops = ({ from, to, critical }: Edge) =>
    from === to ||
    (!critical && hosts.has(from) && edges.some((back) => back.from === to && back.to === from));
  return {
    boxes: [...new Set(graph.boxes.map((box) => hosts.get(box.id) ?? box))],
    edges: edges.filter((edge) => !loops(edge)),
    runs: new Map(shared.map(({ run, box }) => [box.id, run])),
  };
}
