import { counted, duration, interval } from "../../lib/format";
import {
  cellText,
  COLUMNS,
  viewOfWait,
  type Bucket,
  type Lock,
  type LockRow,
} from "../../lib/locks";
import { Stack } from "../details/Stack";
import { Link } from "../Link";

const PART_COLUMNS = COLUMNS.filter(({ key }) =>
  ["path_ns", "wait_ns", "collisions", "max_ns"].includes(key),
);

/** Many short waits and one long one look alike in counts alone, so it shows their time too. */
function Histogram({ buckets }: { buckets: Bucket[] }) {
  const bar = (key: "collisions" | "wait_ns", bucket: Bucket, text: string) => {
    const width = (100 * bucket[key]) / Math.max(...buckets.map((each) => each[key]));
    return (
      <>
        <td class="number">{bucket.collisions ? text : ""}</td>
        <td class={`bar ${key}`}>
          {bucket.collisions > 0 && <i style={{ width: `${width}%` }} />}
        </td>
      </>
    );
  };
  return (
    <table class="lock-histogram figures" aria-label="Histogram of the waits">
      <thead>
        <tr>
          <th class="number">waits of</th>
          <th colSpan={2}>collisions</th>
          <th colSpan={2}>time waited</th>
        </tr>
      </thead>
      <tbody>
        {buckets.map((bucket) => (
          <tr key={bucket.from_ns}>
            <td class="number">
              {duration(bucket.from_ns)} – {duration(bucket.to_ns)}
            </td>
            {bar("collisions", bucket, bucket.collisions.toLocaleString("en"))}
            {bar("wait_ns", bucket, duration(bucket.wait_ns))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Parts({ title, rows }: { title: string; rows: LockRow[] }) {
  return (
    <table class="figures" aria-label={title}>
      <thead>
        <tr>
          <th>{title}</th>
          {PART_COLUMNS.map((column) => (
            <th key={column.key} class="number">
              {column.title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, i) => (
          <tr key={i}>
            <td>{row.name}</td>
            {PART_COLUMNS.map((column) => (
              <td key={column.key} class="number">
                {cellText(row, column)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Worst({ wait }: { wait: NonNullable<Lock["worst"]> }) {
  return (
    <div>
      <h3>
        The worst wait <Link to={{ view: viewOfWait(wait) }}>Explain it</Link>
      </h3>
      <details>
        <summary>
          {wait.actor.name} waited {!wait.ended && "at least "}
          {duration(wait.dur_ns)}
          {wait.site && ` in ${wait.site}`}, at{" "}
          {interval(wait.start_ns, wait.start_ns + wait.dur_ns)}.
        </summary>
        {wait.stack.length ? <Stack frames={wait.stack} /> : <p>Explain it to see its stacks.</p>}
      </details>
    </div>
  );
}

export function LockDetails({ lock }: { lock: Lock }) {
  return (
    <section class="lock-details" aria-label="The chosen lock">
      <h2>
        {lock.name} <span class="muted">{counted(lock.collisions, "collision")}</span>
      </h2>
      <div class="side-by-side">
        <div>{lock.histogram.length > 0 && <Histogram buckets={lock.histogram} />}</div>
        <div class="lock-facts">
          {lock.worst && <Worst wait={lock.worst} />}
          {lock.holders.length > 0 && (
            <div>
              <h3>Who held it meanwhile</h3>
              {lock.holders.map((holder, i) => (
                <details key={i}>
                  <summary>
                    <b>{duration(holder.wait_ns)}</b> {holder.text}
                  </summary>
                  <Stack frames={holder.stack} />
                </details>
              ))}
            </div>
          )}
          {lock.sites.length > 0 && <Parts title="Waited for in" rows={lock.sites} />}
          {lock.addresses.length > 1 && <Parts title="Instance" rows={lock.addresses} />}
        </div>
      </div>
    </section>
  );
}
