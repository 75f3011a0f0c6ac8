// The trace's public tables. Their definitions, which the trace holds, explain each column.
import type { Query } from "./queries";

export interface Table {
  name: string;
  columns: { name: string; meaning: string }[];
}

export const SCHEMA_QUERY = `select m.name, m.sql,
  (select group_concat(name, ' ') from pragma_table_info(m.name))
from sqlite_master m
where type in ('table', 'view') and m.name not glob '_*' and m.name not glob 'sqlite_*'
order by 1`;

/** The comment on the line that ends with the column's name, or with its name and type. */
function meaningOf(column: string, definition: string): string {
  const lines = definition.split("\n").map((line) => /^(.*?),?\s+-- (.*)$/.exec(line));
  const nameIn = (code: string) => /(\w+)"?( [A-Z ]+)?$/.exec(code)?.[1];
  return lines.find((line) => nameIn(line?.[1] ?? "") === column)?.[2] ?? "";
}

export function tablesOf({ rows }: Query): Table[] {
  return rows.map(([name, definition, columns]) => ({
    name: String(name),
    columns: String(columns)
      .split(" ")
      .map((column) => ({ name: column, meaning: meaningOf(column, String(definition)) })),
  }));
}
