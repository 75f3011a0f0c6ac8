import { counted, duration } from "../../lib/format";
import { viewOfWait, type Hang, type Locks } from "../../lib/locks";
import { isDefaultView, setting, view } from "../../state/address";
import "../../styles/locks.css";
import "../../styles/sheet.css";
import { Link } from "../Link";
import { Pending } from "../Message";
import { useDocument } from "../useDocument";
import { LockDetails } from "./LockDetails";
import { LockTable } from "./LockTable";

function Waits({ waits }: { waits: Hang[] }) {
  return (
    <ul>
      {waits.map((wait, i) => (
        <li key={i}>
          <Link to={{ view: viewOfWait(wait) }} title="Explain this wait">
            {duration(wait.dur_ns)}
          </Link>{" "}
          {wait.text}
        </li>
      ))}
    </ul>
  );
}

function Contents({ document }: { document: Locks }) {
  const { subject, locks, omitted, deadlocks, hangs, notes } = document;
  const chosen = locks[Number(setting("view_lock"))] ?? locks[0];
  return (
    <>
      <h2>
        {chosen ? "Locks" : "No lock was waited for"}{" "}
        <span class="muted">
          during {subject.label}{" "}
          {!isDefaultView.value && <Link to={{ view: {}, tab: "locks" }}>Whole trace</Link>}
        </span>
      </h2>
      {deadlocks.map((deadlock, i) => (
        <section key={i} class="deadlock failure" aria-label="Deadlock">
          <h3 class="reason">{deadlock.headline}</h3>
          <Waits waits={deadlock.waits} />
        </section>
      ))}
      {chosen && <LockTable locks={locks} chosen={chosen} />}
      {omitted > 0 && <p class="muted">The table leaves out {counted(omitted, "lesser lock")}.</p>}
      {notes.map((note, i) => (
        <p key={i} class="muted">
          {note.text.split("`").map((part, j) => (j % 2 ? <code key={j}>{part}</code> : part))}
        </p>
      ))}
      {chosen && <LockDetails lock={chosen} />}
      {hangs.length > 0 && (
        <section aria-label="Waits that never ended">
          <h2>Waits that never ended</h2>
          <Waits waits={hangs} />
        </section>
      )}
    </>
  );
}

export function LocksTab() {
  const loading = useDocument<Locks>("locks", view.value);
  return (
    <div class="sheet">
      {loading.status === "ready" ? (
        <Contents document={loading.document} />
      ) : (
        <Pending loading={loading} />
      )}
    </div>
  );
}
