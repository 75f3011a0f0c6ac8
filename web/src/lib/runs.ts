// In a crowded graph, lesser boxes share one until it is opened: short neighbours on the path, and
// namesakes beside it.
import { STATES, type Box, type Edge, type Graph } from "./documents";
import { isShort } from "./emphasis";
import { boxTime } from "./format";

/** A path of no more boxes than this is drawn whole. */
const UNCROWDED_PATH = 12;
const UNCROWDED_NAMESAKES = 4;

export interface Drawing {
  boxes: Box[];
  edges: Edge[];
  /** What each shared box stands for, by its id, which is that of the longest of them. */
  runs: Map<number, Box[]>;
}

function shortRuns({ boxes, report }: Graph): Box[][] {
  const chain = boxes.filter((box) => box.critical);
  const runs: Box[][] = [[]];
  for (const box of chain.length > UNCROWDED_PATH ? chain : []) {
    if (isShort(box, report.duration_ns)) runs.at(-1)?.push(box);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 1);
}

function namesakeRuns({ boxes, edges }: Graph): Box[][] {
  const runs = new Map<string, Box[]>();
  for (const box of boxes.filter(({ kind }) => kind === "branch")) {
    const key = JSON.stringify([box.name, box.gist, edges.find(({ from }) => from === box.id)?.to]);
    runs.set(key, [...(runs.get(key) ?? []), box]);
  }
  return [...runs.values()].filter((run) => run.length > UNCROWDED_NAMESAKES);
}

function sharedBox(run: Box[]): Box {
  const longest = run.reduce((best, box) => (box.dur_ns > best.dur_ns ? box : best));
  const sum = (value: (box: Box) => number) => run.reduce((ns, box) => ns + value(box), 0);
  const ns = sum((box) => box.dur_ns);
  const inferred = sum((box) => (box.evidence === "inferred" ? box.dur_ns : 0));
  const slacks = run.flatMap(({ slack_ns }) => slack_ns ?? []);
  return {
    ...longest,
    ...Object.fromEntries(STATES.map((state) => [`${state}_ns`, sum((box) => box[`${state}_ns`])])),
    text: `Click to show them: ${run.map((box) => `${box.name} ${boxTime(box)}`).join(", ")}`,
    evidence: inferred > ns / 2 ? "inferred" : "observed",
    actor: null,
    actors: 1,
    waiter: null,
    activities: [],
    ...(longest.critical
      ? { name: `${run.length} short steps`, dur_ns: ns, count: 1, gist: null }
      : {
          count: run.length,
          slack_is_least: true,
          shortest_ns: Math.min(...run.map((box) => box.dur_ns)),
          slack_ns: slacks.length ? Math.min(...slacks) : null,
        }),
  };
}

/** A side box keeps its earliest source and one way back, and never returns to its source. */
function mergeEdges(edges: Edge[], boxes: Box[]): Edge[] {
  const isSide = (id: number) => boxes.some((box) => box.id === id && !box.critical);
  const outer = edges.filter(({ from, to }) => from !== to);
  const ofSides = boxes.flatMap(({ id, critical }) => {
    const joins = outer.filter(({ from }) => from === id);
    const join = joins.find(({ evidence }) => evidence === "inferred") ?? joins[0];
    const [fork] = outer.filter(({ to }) => to === id).sort((a, b) => a.from - b.from);
    return critical ? [] : [fork?.from === join?.to ? undefined : fork, join];
  });
  return [...outer.filter(({ from, to }) => !isSide(from) && !isSide(to)), ...ofSides].filter(
    (edge) => edge !== undefined,
  );
}

/** A run that holds one of the `opened` boxes is drawn box by box. */
export function drawingOf(graph: Graph, opened: readonly number[]): Drawing {
  const shared = [...shortRuns(graph), ...namesakeRuns(graph)]
    .filter((run) => !run.some(({ id }) => opened.includes(id)))
    .map((run) => ({ run, box: sharedBox(run) }));
  const hosts = new Map(shared.flatMap(({ run, box }) => run.map(({ id }) => [id, box] as const)));
  const hostOf = (id: number) => hosts.get(id)?.id ?? id;
  const boxes = [...new Set(graph.boxes.map((box) => hosts.get(box.id) ?? box))];
  const edges = graph.edges.map((edge) => ({
    ...edge,
    from: hostOf(edge.from),
    to: hostOf(edge.to),
  }));
  return {
    boxes,
    edges: mergeEdges(edges, boxes),
    runs: new Map(shared.map(({ run, box }) => [box.id, run])),
  };
}
