import type { ComponentChildren } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { isDefaultView } from "../state/address";
import { answer, retry } from "../state/trace";
import { GraphView } from "./GraphView";
import { Header } from "./Header";
import { Remarks } from "./Remarks";
import { ViewLink } from "./ViewLink";

function Message(props: { role: "status" | "alert"; title: string; children?: ComponentChildren }) {
  return (
    <main class="message" role={props.role}>
      <h2>{props.title}</h2>
      {props.children}
    </main>
  );
}

function Failure({ message, onRetry }: { message: string; onRetry: () => void }) {
  return (
    <Message role="alert" title="The graph cannot be shown">
      <p class="reason">{message}</p>
      <p class="actions">
        <button onClick={onRetry}>Try again</button>
        {!isDefaultView.value && <ViewLink view={{}}>Show the whole trace</ViewLink>}
      </p>
    </Message>
  );
}

export function App() {
  const [fault, clearFault] = useErrorBoundary() as [Error | undefined, () => void];
  const current = answer.value;
  if (current.status === "loading")
    return <Message role="status" title="Following the critical path…" />;
  if (current.status === "failed") return <Failure message={current.message} onRetry={retry} />;
  if (fault) return <Failure message={fault.message} onRetry={clearFault} />;
  const { graph, capture } = current;
  return (
    <>
      <Header report={graph.report} />
      <Remarks report={graph.report} gaps={capture.gaps} />
      {graph.boxes.length ? (
        <GraphView graph={graph} />
      ) : (
        <Message role="status" title="There is nothing to draw">
          <p>The trace holds no activity of this subject in this interval.</p>
        </Message>
      )}
    </>
  );
}
