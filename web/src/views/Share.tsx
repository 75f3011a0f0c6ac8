import { useState } from "preact/hooks";
import { linkTo, tabName, view } from "../state/address";
import { fetchFile } from "../state/api";
import { isStandalone } from "../state/standalone";
import { shownGraph } from "../state/trace";
import { DownloadButton } from "./DownloadButton";
import { Menu } from "./Menu";
import { graphPicture } from "./picture";

function CopyLink() {
  const [outcome, setOutcome] = useState("");
  const copy = () =>
    navigator.clipboard.writeText(location.href).then(
      () => setOutcome("Copied. It works while this server runs."),
      () => setOutcome("Copy it from the address bar."),
    );
  return (
    <button onClick={() => void copy()}>
      Copy the link <small role="status">{outcome || "To this view, on this machine"}</small>
    </button>
  );
}

export function Share() {
  const graph = shownGraph.value;
  return (
    <Menu title="Share">
      {!isStandalone && <CopyLink key={linkTo({})} />}
      {graph && !isStandalone && (
        <DownloadButton name="whywait.html" make={() => fetchFile("page.html", view.value)}>
          Download HTML <small>This graph and its details; needs no server</small>
        </DownloadButton>
      )}
      {graph?.boxes.length && tabName.value === null ? (
        <DownloadButton
          name="whywait.svg"
          make={() => new Blob([graphPicture(graph.report)], { type: "image/svg+xml" })}
        >
          Download SVG <small>A picture of the graph</small>
        </DownloadButton>
      ) : null}
      {graph && (
        <DownloadButton
          name="whywait.json"
          make={() => new Blob([JSON.stringify(graph, null, 1)], { type: "application/json" })}
        >
          Download JSON <small>The report, boxes and edges</small>
        </DownloadButton>
      )}
    </Menu>
  );
}
