import { edgeLabel } from "../lib/format";
import type { Layout, Route } from "../lib/layout";

function EdgeLine({ route: { edge, points, label } }: { route: Route }) {
  const tip = points.at(-1) ?? label;
  return (
    <g
      class={edge.critical ? "edge critical" : "edge"}
      data-edge={`${edge.from}-${edge.to}`}
      data-evidence={edge.evidence}
    >
      <polyline points={points.map(({ x, y }) => `${x},${y}`).join(" ")} />
      <path d={`M${tip.x},${tip.y} l-7,-4 v8 z`} />
      <text x={label.x} y={label.y} text-anchor={label.anchor}>
        {edgeLabel(edge)}
      </text>
    </g>
  );
}

export function Edges({ layout }: { layout: Layout }) {
  const pathLast = [...layout.routes].sort(
    (a, b) => Number(a.edge.critical) - Number(b.edge.critical),
  );
  return (
    <svg class="edges" width={layout.width} height={layout.height} aria-hidden="true">
      {pathLast.map((route) => (
        <EdgeLine key={`${route.edge.from}-${route.edge.to}`} route={route} />
      ))}
    </svg>
  );
}
