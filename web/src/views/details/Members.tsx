import { useState } from "preact/hooks";
import type { Box, Member } from "../../lib/documents";
import { duration } from "../../lib/format";
import { Link } from "../Link";

const FIRST_SHOWN = 12;

function When({ member, box }: { member: Member; box: Box }) {
  const share = (ns: number) => `${(100 * ns) / Math.max(box.end_ns - box.start_ns, 1)}%`;
  const left = share(member.start_ns - box.start_ns);
  return (
    <span class="when">
      <i style={{ marginLeft: left, width: share(member.dur_ns) }} />
    </span>
  );
}

/** Longest first, each with its place in the box's time. */
export function Members({ box }: { box: Box }) {
  const [showsAll, setShowsAll] = useState(false);
  if (!box.members.length) return null;
  const shown = showsAll ? box.members : box.members.slice(0, FIRST_SHOWN);
  return (
    <section>
      <h3>
        {shown.length < box.count ? `The longest ${shown.length} of` : "All"} {box.count}
      </h3>
      <table class="members">
        <thead>
          <tr>
            <th>Name</th>
            <th>When</th>
            <th>Time</th>
            {!box.critical && <th>Slack</th>}
          </tr>
        </thead>
        <tbody>
          {shown.map((member, i) => {
            const { actor, dur_ns, slack_ns, unfold } = member;
            return (
              <tr key={i}>
                <td>{unfold ? <Link to={{ view: unfold }}>{actor.name}</Link> : actor.name}</td>
                <td>
                  <When member={member} box={box} />
                </td>
                <td>{duration(dur_ns)}</td>
                {!box.critical && <td>{slack_ns === null ? "–" : duration(slack_ns)}</td>}
              </tr>
            );
          })}
        </tbody>
      </table>
      {shown.length < box.members.length && (
        <button onClick={() => setShowsAll(true)}>Show {box.members.length}</button>
      )}
    </section>
  );
}
