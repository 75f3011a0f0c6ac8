import type { FunctionComponent } from "preact";
import { GraphTab } from "./GraphTab";
import { LocksTab } from "./locks/LocksTab";
import { RequestsTab } from "./requests/RequestsTab";
import { SqlTab } from "./sql/SqlTab";

export interface Tab {
  /** As the address has it. */
  name: string | null;
  title: string;
  Content: FunctionComponent;
}

export const GRAPH_TAB: Tab = { name: null, title: "Graph", Content: GraphTab };

export const TABS: readonly Tab[] = [
  GRAPH_TAB,
  { name: "requests", title: "Requests", Content: RequestsTab },
  { name: "locks", title: "Locks", Content: LocksTab },
  { name: "sql", title: "SQL", Content: SqlTab },
];
