// What the server adds to the details: who spawned the actor, and the events behind it all.
import { useState } from "preact/hooks";
import type { SegmentDocument, Stretch } from "../../lib/documents";
import { actorIdentity } from "../../lib/format";
import { eventsQuery, type Query } from "../../lib/queries";
import { Link } from "../Link";
import { Pending } from "../Message";
import { useDocument } from "../useDocument";
import { Stack } from "./Stack";

const EVENTS_SHOWN = 200;

/** For a task, the rest of its async stack: where each of its ancestors spawned the next. */
export function Ancestors({ ancestors }: { ancestors: SegmentDocument["spawned_by"] }) {
  if (!ancestors.length) return null;
  return (
    <section>
      <h3>Spawned by</h3>
      {ancestors.map(({ actor, stack }, i) => (
        <details key={i}>
          <summary>
            {i > 0 && "by "}
            <b>{actor.name}</b> <span class="muted">{actorIdentity(actor)}</span>
          </summary>
          <Stack frames={stack} />
        </details>
      ))}
    </section>
  );
}

function EventTable({ stretch }: { stretch: Stretch }) {
  const sql = eventsQuery(stretch);
  const loading = useDocument<Query>("query", { sql, limit: EVENTS_SHOWN });
  if (loading.status !== "ready") return <Pending loading={loading} />;
  const { rows, actors, more } = loading.document;
  return (
    <>
      <table class="events">
        <tbody>
          {rows.map(([ns, kind, other, detail], i) => (
            <tr key={i}>
              <td>{(Number(ns) / 1e6).toFixed(3)} ms</td>
              <td>{kind}</td>
              <td>
                <b>{actors.find(({ id }) => id === other)?.name}</b> {detail}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      <p>
        {more && `These are the first ${rows.length}. `}
        {!rows.length && "There is none in this interval. "}
        <Link to={{ tab: "sql", settings: { sql } }}>Open in SQL</Link>
      </p>
    </>
  );
}

export function RawEvents({ stretch }: { stretch: Stretch }) {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <details class="raw" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>
        <b>Raw events</b> of {stretch.actor.name}
      </summary>
      {isOpen && <EventTable stretch={stretch} />}
    </details>
  );
}
