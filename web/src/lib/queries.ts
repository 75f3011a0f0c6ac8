// The queries that the page offers, and the links that their rows carry.
import type { Actor, Stretch, View } from "./documents";

export type Value = string | number | null;

export interface Column {
  name: string;
  refers_to: "actor" | "request" | "node" | null;
}

export interface Query {
  columns: Column[];
  rows: Value[][];
  more: boolean;
  actors: Actor[];
}

export const EXAMPLES = {
  "The critical path, by place": `select p.actor_id, p.state, p.cause, p.site,
       count(*) as steps, sum(p.dur_ns) as total_ns
from critical_path p
group by 1, 2, 3, 4 order by total_ns desc limit 20`,
  "The longest waits": `-- Many of these are idle threads; critical_path has the time that mattered.
select id, actor_id, start_ns, dur_ns, cause, site, waker_id
from waits order by dur_ns desc limit 20`,
  "Waits by cause and place": `select cause, site, count(*) as waits,
       sum(dur_ns) as total_ns, max(dur_ns) as longest_ns
from waits group by 1, 2 order by total_ns desc limit 20`,
  "Who wakes whom": `select waker_id, actor_id, cause, count(*) as times, sum(dur_ns) as waited_ns
from waits where waker_id is not null
group by 1, 2, 3 order by times desc limit 20`,
  "Woken, but slow to run": `select actor_id, start_ns + dur_ns as woken_at, ready_ns, cause, site
from waits order by ready_ns desc limit 20`,
  "Messages that sat unread": `select sender_id, receiver_id, resource, bytes, read_ns - arrived_ns as queued_ns
from messages order by queued_ns desc limit 20`,
  "The busiest threads and tasks": `select id, kind, pid, running_ns, ready_ns, waiting_ns
from actors order by running_ns desc limit 20`,
  "The most sampled functions": `select s.function, s.file, sum(n) as samples
from (select stack_id, count(*) as n from samples group by 1) join stacks s using (stack_id)
where s.depth = 0 group by 1, 2 order by samples desc limit 20`,
  "The slowest requests": `select * from requests order by dur_ns desc limit 20`,
};

const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;

export function eventsQuery({ actor, start_ns, end_ns }: Stretch): string {
  return `select ts_ns, kind, other_id, detail from events
where actor_id = ${actor.id} and ts_ns between ${start_ns} and ${end_ns} and kind != 'sample'
order by ts_ns`;
}

export function waitsQuery(text: string): string {
  const pattern = quoted(text.toLowerCase());
  return `select id, actor_id, start_ns, dur_ns, cause, site, resource, waker_id from waits
where cause = ${pattern} or instr(lower(resource), ${pattern})
   or stack_id in (select stack_id from stacks
                   where instr(lower(function), ${pattern}) or instr(lower(file), ${pattern}))
order by dur_ns desc limit 100`;
}

/** The subject that a cell names. */
export function cellView({ columns }: Query, row: Value[], index: number): View | undefined {
  const [id, column] = [row[index], columns[index]];
  if (typeof id !== "number" || !Number.isInteger(id) || !column?.refers_to) return undefined;
  return { [column.refers_to]: id };
}
