import { isDefaultView } from "../state/address";
import { isStandalone } from "../state/standalone";
import { answer, retry } from "../state/trace";
import { GraphView } from "./GraphView";
import { Header } from "./Header";
import { Link } from "./Link";
import { Message } from "./Message";
import { Remarks } from "./Remarks";
import { TimelinePanel } from "./timeline/TimelinePanel";

export function GraphTab() {
  const current = answer.value;
  if (current.status === "loading")
    return <Message role="status" title="Following the critical path…" />;
  if (current.status === "failed")
    return (
      <Message role="alert" title="The graph cannot be shown">
        <p class="reason">{current.message}</p>
        <p class="actions">
          <button onClick={retry}>Try again</button>
          {!isDefaultView.value && <Link to={{ view: {} }}>Show the overview</Link>}
        </p>
      </Message>
    );
  const { graph, capture } = current.document;
  const remarks = <Remarks report={graph.report} gaps={capture.gaps} />;
  return (
    <>
      <Header report={graph.report} />
      {graph.boxes.length ? (
        <GraphView graph={graph} above={remarks} />
      ) : (
        <>
          {remarks}{" "}
          <Message role="status" title="There is nothing to draw">
            <p>The trace holds no activity of this subject in this interval.</p>
          </Message>
        </>
      )}
      {!isStandalone && <TimelinePanel graph={graph} />}
    </>
  );
}
