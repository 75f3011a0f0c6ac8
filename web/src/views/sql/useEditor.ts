import type { RefObject } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Editor } from "../../editor/main";
import type { Query } from "../../lib/queries";
import { SCHEMA_QUERY, tablesOf, type Table } from "../../lib/schema";
import { fetchDocument, startLoading, type Loading } from "../../state/api";

type EditorModule = typeof import("../../editor/main");

/** What was typed but not run, kept while another tab shows. */
let draft: { from: string; text: string } | undefined;

/** An editor in `host` that shows `text` whenever that changes. */
export function useEditor(
  host: RefObject<HTMLElement>,
  text: string,
  onRun: (text: string) => void,
): Loading<{ editor: Editor; tables: Table[] }> {
  const [state, setState] = useState<ReturnType<typeof useEditor>>({ status: "loading" });
  const editor = state.status === "ready" ? state.document.editor : undefined;
  useEffect(
    () =>
      startLoading(async (abort) => {
        const [schema, { createEditor }] = await Promise.all([
          fetchDocument<Query>("query", { sql: SCHEMA_QUERY }, abort),
          import(new URL("editor.js", location.href).href) as Promise<EditorModule>,
        ]);
        if (!host.current) throw new Error("the console was closed");
        const tables = tablesOf(schema);
        const made: Editor = createEditor(host.current, {
          text,
          tables,
          onRun: () => onRun(made.text()),
        });
        return { editor: made, tables };
      }, setState),
    [],
  );
  useEffect(() => {
    if (!editor) return undefined;
    const wanted = draft?.from === text ? draft.text : text;
    if (editor.text() !== wanted) editor.setText(wanted);
    return () => (draft = { from: text, text: editor.text() });
  }, [editor, text]);
  useEffect(() => editor?.destroy, [editor]);
  return state;
}
