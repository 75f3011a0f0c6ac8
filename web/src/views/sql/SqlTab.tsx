import { useRef, useState } from "preact/hooks";
import { counted } from "../../lib/format";
import { EXAMPLES, type Query } from "../../lib/queries";
import type { Table } from "../../lib/schema";
import { go, setting } from "../../state/address";
import { fetchFile } from "../../state/api";
import "../../styles/sql.css";
import { DownloadButton } from "../DownloadButton";
import { Link } from "../Link";
import { Pending } from "../Message";
import { useDocument } from "../useDocument";
import { Results } from "./Results";
import { useEditor } from "./useEditor";

const FIRST_QUERY = EXAMPLES["The critical path, by place"];
/** The query travels in the URL, where a character may take nine bytes. */
const LONGEST_QUERY = 20_000;

function Outcome({ sql, onCancel }: { sql: string; onCancel: () => void }) {
  const loading = useDocument<Query>("query", { sql });
  if (loading.status === "failed") return <Pending loading={loading} />;
  if (loading.status === "loading")
    return (
      <p class="actions" role="status">
        Running… <button onClick={onCancel}>Cancel</button>
      </p>
    );
  const { rows, more } = loading.document;
  return (
    <>
      <p class="actions">
        <span role="status">
          {more
            ? `The first ${counted(rows.length, "row")}; the CSV has them all`
            : counted(rows.length, "row")}
        </span>
        <DownloadButton name="query.csv" make={() => fetchFile("query.csv", { sql })}>
          Download CSV
        </DownloadButton>
      </p>
      <div class="scroller" tabIndex={0} role="region" aria-label="Results">
        <Results query={loading.document} />
      </div>
    </>
  );
}

function Schema({ tables }: { tables: Table[] }) {
  return (
    <>
      <h3>Tables</h3>
      {tables.map(({ name, columns }) => (
        <details key={name}>
          <summary>
            <code>{name}</code>
          </summary>
          <dl>
            {columns.map((column) => (
              <div key={column.name}>
                <dt>
                  <code>{column.name}</code>
                </dt>
                <dd class="muted">{column.meaning.replaceAll("`", "")}</dd>
              </div>
            ))}
          </dl>
        </details>
      ))}
    </>
  );
}

export function SqlTab() {
  const sql = setting("sql") ?? FIRST_QUERY;
  const host = useRef<HTMLDivElement>(null);
  const [runs, setRuns] = useState(0);
  const [stop, setStop] = useState<{ sql: string; why: string }>();
  const run = (text: string) => {
    if (text.length > LONGEST_QUERY) {
      const why = `A query here has at most ${counted(LONGEST_QUERY, "character")}; whywait sql has no such limit.`;
      setStop({ sql: setting("sql") ?? FIRST_QUERY, why });
      return;
    }
    go({ settings: { sql: text } });
    setStop(undefined);
    setRuns((count) => count + 1);
  };
  const editing = useEditor(host, sql, run);
  const ready = editing.status === "ready" ? editing.document : undefined;
  return (
    <div class="console">
      <div class="queries">
        <div class="editor" ref={host} />
        {editing.status === "failed" && <Pending loading={editing} />}
        <p class="actions">
          <button class="primary" onClick={() => run(ready?.editor.text() ?? sql)}>
            Run
          </button>
          <span class="hint">
            Ctrl+Enter runs, Ctrl+Space completes. Times are nanoseconds. An id opens its graph.
          </span>
        </p>
        {stop?.sql === sql ? (
          <p role="status">{stop.why}</p>
        ) : (
          <Outcome key={runs} sql={sql} onCancel={() => setStop({ sql, why: "Cancelled." })} />
        )}
      </div>
      <aside class="reference" aria-label="Examples and tables">
        <h3>Examples</h3>
        <ul>
          {Object.entries(EXAMPLES).map(([title, example]) => (
            <li key={title} onClick={() => ready?.editor.setText(example)}>
              <Link to={{ settings: { sql: example } }}>{title}</Link>
            </li>
          ))}
        </ul>
        {ready && <Schema tables={ready.tables} />}
      </aside>
    </div>
  );
}
