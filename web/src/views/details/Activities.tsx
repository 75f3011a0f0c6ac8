import type { Activity, Actor, Box, Place, Step } from "../../lib/documents";
import { activityTitle, actorIdentity, counted, duration, percent } from "../../lib/format";
import { Stack } from "./Stack";

function stackTitle({ state }: Step, actor: Actor): string {
  if (state === "running") return `Most sampled stack of ${actor.name}`;
  if (actor.kind === "task") return `Async stack of ${actor.name}`;
  return `${state === "waiting" ? "Waiter" : "Stack of"} ${actor.name}`;
}

export function ActivityFacts({ activity }: { activity: Step }) {
  const { actor, waker, behind, stack } = activity;
  return (
    <>
      {activity.resource && (
        <p>
          On <code>{activity.resource}</code>
          {activity.for_room && ", for room to write"}
        </p>
      )}
      {activity.syscall && (
        <p>
          In the system call <code>{activity.syscall}</code>
        </p>
      )}
      {!!behind?.length && <p>Behind {[...new Set(behind.map(({ name }) => name))].join(", ")}</p>}
      {activity.ended === false && <p>It was still waiting when the capture ended.</p>}
      {activity.beyond_capture && <p>The chain leaves the capture at {activity.beyond_capture}.</p>}
      {actor && stack.length > 0 && <h4>{stackTitle(activity, actor)}</h4>}
      {(stack.length > 0 || activity.state !== "ready") && <Stack frames={stack} />}
      {waker && (
        <>
          <h4>
            Woken by {waker.name} <span class="muted">({actorIdentity(waker)})</span>
          </h4>
          <Stack frames={activity.waker_stack ?? []} />
        </>
      )}
    </>
  );
}

function ActivityView({ activity, open }: { activity: Activity; open: boolean }) {
  const { state } = activity;
  return (
    <details open={open}>
      <summary>
        <i class="swatch" data-state={state} /> <b>{duration(activity.dur_ns)}</b>{" "}
        {activityTitle(activity)}
        {activity.count > 1 && ` ×${activity.count}`}{" "}
        {state !== "running" && <span class="muted">{activity.site}</span>}
      </summary>
      {activity.count > 1 && <p class="muted">The longest of them:</p>}
      <ActivityFacts activity={activity} />
    </details>
  );
}

export function Activities({ box }: { box: Box }) {
  if (!box.activities.length) return null;
  return (
    <section>
      <h3>Where the time went</h3>
      {box.activities.map((activity, i) => (
        <ActivityView key={i} activity={activity} open={i === 0} />
      ))}
    </section>
  );
}

export function SampledFunctions({ box }: { box: Box }) {
  if (!box.functions.length) return null;
  return (
    <section>
      <h3>Running, from {counted(box.samples, "sample")}</h3>
      {box.functions.map(({ name, samples, stack }, i) => (
        <details key={i}>
          <summary>
            <b>{percent(samples, box.samples)}</b> <code>{name}</code>
          </summary>
          <Stack frames={stack} />
        </details>
      ))}
    </section>
  );
}

/** The waits of others that this box explains, outermost first. */
export function OuterWaits({ title, waits }: { title: string; waits: Place[] }) {
  if (!waits.length) return null;
  return (
    <section>
      <h3>{title}</h3>
      {waits.map((wait, i) => (
        <details key={i} open={i === waits.length - 1}>
          <summary>
            <b>{wait.actor?.name ?? "A request"}</b> {wait.cause} wait{" "}
            <span class="muted">{wait.site}</span>
          </summary>
          {wait.resource && (
            <p>
              On <code>{wait.resource}</code>
            </p>
          )}
          <Stack frames={wait.stack} />
        </details>
      ))}
    </section>
  );
}
