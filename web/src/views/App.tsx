import { useErrorBoundary } from "preact/hooks";
import { tabName } from "../state/address";
import { isStandalone } from "../state/standalone";
import { Message } from "./Message";
import { GRAPH_TAB, TABS, type Tab } from "./tabs";
import { TopBar } from "./TopBar";

/** A fault in one tab leaves the others working. */
function Guarded({ tab }: { tab: Tab }) {
  const [fault, clearFault] = useErrorBoundary() as [Error | undefined, () => void];
  if (!fault) return <tab.Content />;
  return (
    <Message role="alert" title="This view cannot be shown">
      <p class="reason">{fault.message}</p>
      <button onClick={clearFault}>Try again</button>
    </Message>
  );
}

export function App() {
  const tab = TABS.find(({ name }) => name === tabName.value && !isStandalone) ?? GRAPH_TAB;
  return (
    <>
      <TopBar current={tab} />
      <main class="tab">
        <Guarded key={tab.title} tab={tab} />
      </main>
    </>
  );
}
