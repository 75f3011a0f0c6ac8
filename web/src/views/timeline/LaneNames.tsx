import { actorIdentity } from "../../lib/format";
import { laneAt, type Lane, type Timeline } from "../../lib/timeline";
import { Link } from "../Link";
import { HEAD_HEIGHT, LANE_HEIGHT, topOf, type Frame } from "./draw";

function LaneName({ lane: { actor, kind, gist, critical }, top }: { lane: Lane; top: number }) {
  if (kind === "process")
    return (
      <li class="process" style={{ top }} title={`Threads of ${actor.name} running and ready`}>
        <span>{actor.name}</span> <small>pid {actor.pid}</small>
      </li>
    );
  const name = gist ? `${actor.name} ${gist}` : actor.name;
  return (
    <li style={{ top }} data-lane={actor.id} data-critical={critical || undefined}>
      <Link
        to={{ view: { actor: actor.id } }}
        title={`Explain ${name} (${actorIdentity(actor)})`}
        tabIndex={-1}
      >
        {name}
      </Link>
      <small>{actor.tid ?? `${kind} ${actor.id}`}</small>
    </li>
  );
}

export function LaneNames({ frame, timeline }: { frame: Frame; timeline: Timeline }) {
  const first = Math.floor(frame.scroll / LANE_HEIGHT);
  const count = Math.ceil((frame.height - HEAD_HEIGHT) / LANE_HEIGHT) + 1;
  return (
    <ul class="lane-names" aria-label="Lanes" style={{ top: HEAD_HEIGHT }}>
      {Array.from({ length: Math.max(count, 0) }, (_, i) => {
        const lane = laneAt(timeline, first + i);
        const top = topOf(frame, first + i) - HEAD_HEIGHT;
        return lane && <LaneName key={first + i} lane={lane} top={top} />;
      })}
    </ul>
  );
}
