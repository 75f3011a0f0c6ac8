import { edgeLabel } from "../lib/format";
import type { Layout, Route } from "../lib/layout";

const nameOf = ({ edge }: Route) => `${edge.from}-${edge.to}`;
const classOf = ({ edge }: Route) => (edge.critical ? "edge critical" : "edge");

function Line({ route }: { route: Route }) {
  const tip = route.points.at(-1) ?? route.label;
  return (
    <g class={classOf(route)} data-edge={nameOf(route)} data-evidence={route.edge.evidence}>
      <polyline points={route.points.map(({ x, y }) => `${x},${y}`).join(" ")} />
      <path d={`M${tip.x},${tip.y} l-7,-4 v8 z`} />
    </g>
  );
}

function Label({ route }: { route: Route }) {
  const { x, y, anchor } = route.label;
  return (
    <text class={classOf(route)} x={x} y={y} text-anchor={anchor}>
      {edgeLabel(route.edge)}
    </text>
  );
}

/** The path is drawn over the side edges, and the labels over both. */
export function Edges({ layout }: { layout: Layout }) {
  const routes = [...layout.routes].sort(
    (a, b) => Number(a.edge.critical) - Number(b.edge.critical),
  );
  return (
    <svg class="edges" width={layout.width} height={layout.height} aria-hidden="true">
      <g>
        {routes.map((route) => (
          <Line key={nameOf(route)} route={route} />
        ))}
      </g>
      <g>
        {routes.map((route) => (
          <Label key={nameOf(route)} route={route} />
        ))}
      </g>
    </svg>
  );
}
