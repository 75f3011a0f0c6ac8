import { duration } from "../../lib/format";
import { cellView, type Query, type Value } from "../../lib/queries";
import { Link } from "../Link";

const LONGEST_CELL = 500;

function Cell({ query, row, index }: { query: Query; row: Value[]; index: number }) {
  const [value = null, column] = [row[index], query.columns[index]];
  if (value === null) return <td class="muted">NULL</td>;
  if (typeof value === "string")
    return <td>{value.length > LONGEST_CELL ? `${value.slice(0, LONGEST_CELL)}…` : value}</td>;
  const view = cellView(query, row, index);
  if (view && column?.refers_to === "actor") {
    const actor = query.actors.find(({ id }) => id === value);
    const label = `${value} ${actor?.name ?? ""}`;
    return <td>{actor && !actor.outside ? <Link to={{ view }}>{label}</Link> : label}</td>;
  }
  return (
    <td class="number">
      {view ? <Link to={{ view }}>{value}</Link> : value}
      {column?.name.endsWith("_ns") && value >= 0 && (
        <span class="muted unit"> {duration(Math.round(value))}</span>
      )}
    </td>
  );
}

export function Results({ query }: { query: Query }) {
  const isNumeric = (index: number) =>
    query.columns[index]?.refers_to !== "actor" &&
    query.rows.some((row) => typeof row[index] === "number");
  return (
    <table class="results">
      <thead>
        <tr>
          {query.columns.map(({ name }, index) => (
            <th key={index} class={isNumeric(index) ? "number" : undefined}>
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {query.rows.map((row, place) => (
          <tr key={place}>
            {row.map((_, index) => (
              <Cell key={index} query={query} row={row} index={index} />
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
