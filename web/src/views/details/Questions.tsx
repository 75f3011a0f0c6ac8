// The ways on from a box or a segment: inward, back to its cause, and forward to its effects.
import { useState } from "preact/hooks";
import type { Stretch, View, Waiters } from "../../lib/documents";
import { activityTitle, counted, duration, interval } from "../../lib/format";
import { openView } from "../../state/address";
import { canOpen, isStandalone } from "../../state/standalone";
import { Link } from "../Link";
import { Pending } from "../Message";
import { useDocument } from "../useDocument";
import { useShortcuts } from "../useShortcuts";

export const viewOf = ({ actor, start_ns, end_ns }: Stretch) => ({
  actor: actor.id,
  from: start_ns,
  to: end_ns,
});

function WaiterRow({ waiter }: { waiter: Waiters["waiters"][number] }) {
  const doing = waiter.idle ? "idle, awaiting work" : activityTitle(waiter);
  return (
    <li>
      <b>
        {waiter.cause === "cpu" && "≤ "}
        {duration(waiter.dur_ns)}
      </b>
      <span>
        <Link to={{ view: viewOf(waiter) }}>{waiter.actor.name}</Link>{" "}
        <span class="muted">{waiter.actor.tid ?? `#${waiter.actor.id}`}</span> {doing}
        {waiter.count > 1 && ` ×${waiter.count}`}{" "}
        <span class="muted">
          {waiter.site} {waiter.evidence === "inferred" && "(inferred)"}
        </span>
      </span>
    </li>
  );
}

function WhoWaited({ awaited }: { awaited: Stretch }) {
  const loading = useDocument<Waiters>("waiters", viewOf(awaited));
  if (loading.status !== "ready") return <Pending loading={loading} />;
  const { waiters, count, complete } = loading.document;
  return (
    <>
      {!waiters.length && complete && (
        <p>
          No wakeup leads from here to a wait. For waits that never ended, as in a deadlock, see{" "}
          <Link to={{ tab: "locks" }}>Locks</Link>.
        </p>
      )}
      <ul class="waiters">
        {waiters.map((waiter, i) => (
          <WaiterRow key={i} waiter={waiter} />
        ))}
      </ul>
      {count > waiters.length && (
        <p class="muted">And {counted(count - waiters.length, "other")}.</p>
      )}
      {!complete && (
        <p class="failure">
          There were too many waits to examine them all, so this list is incomplete. Unfold to a
          shorter interval.
        </p>
      )}
    </>
  );
}

interface Props {
  unfold: View | null;
  why: View | null;
  awaited: Stretch;
}

export function Questions({ unfold, why, awaited }: Props) {
  const [showsWaiters, setShowsWaiters] = useState(false);
  const toggle = () => setShowsWaiters(!showsWaiters && !isStandalone);
  const follow = (view: View | null) => () => {
    if (view && canOpen(view)) openView(view);
  };
  useShortcuts({ u: follow(unfold), y: follow(why), o: toggle });
  const link = (view: View | null, title: string, text: string) =>
    view &&
    canOpen(view) && (
      <Link class="button" to={{ view }} title={title}>
        {text}
      </Link>
    );
  return (
    <>
      <p class="actions questions">
        {link(unfold, "Show its parts (u)", "Unfold")}
        {link(why, "Make it the subject (y)", "Why did this wait?")}
        {!isStandalone && (
          <button aria-expanded={showsWaiters} title="List whom it held up (o)" onClick={toggle}>
            Who waited for this?
          </button>
        )}
      </p>
      {showsWaiters && (
        <section aria-label="Waiters" class="answer">
          <h4>
            Waited for {awaited.actor.name} in {interval(awaited.start_ns, awaited.end_ns)}
          </h4>
          <WhoWaited awaited={awaited} />
        </section>
      )}
    </>
  );
}
