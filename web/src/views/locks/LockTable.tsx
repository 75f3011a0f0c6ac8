import { cellText, COLUMNS, sorted, viewOfWait, type Column, type Lock } from "../../lib/locks";
import { go, setting } from "../../state/address";
import { Link } from "../Link";

/** The nearest powers of two. The axis spans at least these. */
const [MICROSECOND, SECOND] = [2 ** 10, 2 ** 30];

/** Every row's has the same axis: one bar for each doubling of the wait. */
function Spread({ lock, bounds }: { lock: Lock; bounds: number[] }) {
  const most = Math.max(...lock.histogram.map((bucket) => bucket.collisions));
  return (
    <span class="spread">
      {bounds.map((from) => {
        const count = lock.histogram.find((bucket) => bucket.from_ns === from)?.collisions ?? 0;
        return <i key={from} style={{ height: count ? 2 + (12 * count) / most : 0 }} />;
      })}
    </span>
  );
}

function boundsOf(locks: Lock[]): number[] {
  const starts = locks.flatMap((lock) => lock.histogram.map((bucket) => bucket.from_ns));
  const [least, most] = [Math.min(...starts, MICROSECOND), Math.max(...starts, SECOND)];
  const bounds = [];
  for (let ns = Math.max(least, 1); ns <= most; ns *= 2) bounds.push(ns);
  return bounds;
}

/** Names are not unique, but the server's order is the same every time. */
const choose = (index: number) => go({ settings: { view_lock: String(index) } }, "replace");

export function LockTable({ locks, chosen }: { locks: Lock[]; chosen: Lock }) {
  const key = COLUMNS.find((column) => column.key === setting("sort"))?.key ?? "path_ns";
  const rising = setting("order") === "rising";
  const sortBy = (column: Column) => {
    const rises = column.key === key ? !rising : !column.format;
    go({ settings: { sort: column.key, order: rises ? "rising" : null } }, "replace");
  };
  const bounds = boundsOf(locks);
  const cell = (lock: Lock, column: Column) => {
    const text = cellText(lock, column);
    if (column.key === "name") return <button aria-pressed={lock === chosen}>{text}</button>;
    if (column.key !== "max_ns" || !lock.worst) return text;
    return (
      <Link to={{ view: viewOfWait(lock.worst) }} title="Explain this wait">
        {lock.worst.ended ? text : `≥ ${text}`}
      </Link>
    );
  };
  return (
    <div class="lock-table">
      <table class="figures" aria-label="Locks">
        <thead>
          <tr>
            {COLUMNS.map((column) => (
              <th
                key={column.key}
                class={column.format && "number"}
                aria-sort={column.key !== key ? undefined : rising ? "ascending" : "descending"}
              >
                <button title={column.meaning} onClick={() => sortBy(column)}>
                  {column.title}
                </button>
              </th>
            ))}
            <th title="Collisions by length, short ones on the left">waits</th>
          </tr>
        </thead>
        <tbody>
          {sorted(locks, key, rising).map((lock) => (
            <tr
              key={locks.indexOf(lock)}
              class={lock === chosen ? "chosen" : undefined}
              onClick={(event) => {
                if (!(event.target instanceof HTMLAnchorElement)) choose(locks.indexOf(lock));
              }}
            >
              {COLUMNS.map((column) => (
                <td key={column.key} class={column.format && "number"}>
                  {cell(lock, column)}
                </td>
              ))}
              <td>
                <Spread lock={lock} bounds={bounds} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
