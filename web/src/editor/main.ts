// The SQL editor: a bundle of its own, which knows nothing of the page's state.
import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  type CompletionContext,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { sql, SQLite } from "@codemirror/lang-sql";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Table } from "../lib/schema";

export interface EditorOptions {
  text: string;
  tables: readonly Table[];
  onRun: () => void;
}

export interface Editor {
  text: () => string;
  setText: (text: string) => void;
  destroy: () => void;
}

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--link)", fontWeight: "bold" },
  { tag: [tags.string, tags.number], color: "var(--critical-text)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const look = EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13px/1.5 var(--mono)" },
  ".cm-content": { caretColor: "var(--text)" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-tooltip": { background: "var(--page)", border: "1px solid var(--side)" },
  ".cm-completionIcon": { display: "none" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": {
    background: "var(--link)",
    color: "var(--page)",
  },
});

const columnsOf = ({ name, columns }: Table) =>
  columns.map((column) => ({ label: column.name, detail: name, info: column.meaning, boost: 1 }));

/** CodeMirror completes columns only after a table's name and a dot; people mostly leave that out. */
function bareColumns(tables: readonly Table[]) {
  return SQLite.language.data.of({
    autocomplete(context: CompletionContext) {
      const word = context.matchBefore(/[\w.]*/);
      if (!word || word.text.includes(".") || (!word.text && !context.explicit)) return null;
      if (context.tokenBefore(["String", "LineComment", "BlockComment"])) return null;
      const words = context.state.doc.toString().toLowerCase().split(/\W+/);
      const named = tables.filter(({ name }) => words.includes(name));
      const options = (named.length ? named : tables).flatMap(columnsOf);
      const distinct = new Map(options.reverse().map((option) => [option.label, option]));
      return { from: word.from, options: [...distinct.values()], validFor: /^\w*$/ };
    },
  });
}

export function createEditor(host: HTMLElement, { text, tables, onRun }: EditorOptions): Editor {
  const run = () => {
    onRun();
    return true;
  };
  const view = new EditorView({
    doc: text,
    // In a shadow root CodeMirror adds no <style>, which the content security policy would refuse.
    parent: host.shadowRoot ?? host.attachShadow({ mode: "open" }),
    extensions: [
      keymap.of([
        { key: "Mod-Enter", run },
        { key: "Tab", run: acceptCompletion },
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      history(),
      closeBrackets(),
      autocompletion(),
      sql({
        dialect: SQLite,
        schema: Object.fromEntries(tables.map((table) => [table.name, columnsOf(table)])),
      }),
      bareColumns(tables),
      syntaxHighlighting(colours),
      look,
      placeholder("select * from waits order by dur_ns desc limit 10"),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "SQL query" }),
    ],
  });
  return {
    text: () => view.state.doc.toString(),
    setText: (insert) => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert } }),
    destroy: () => view.destroy(),
  };
}
