import type { Frame } from "../../lib/documents";
import { framePlace } from "../../lib/format";

/** Innermost first. */
export function Stack({ frames }: { frames: Frame[] }) {
  if (!frames.length) return <p class="muted">No stack was recorded.</p>;
  return (
    <ol class="stack">
      {frames.map((frame, depth) => (
        <li key={depth} class={frame.library ? "library" : undefined}>
          <span class="function">
            {frame.function ?? "unnamed code"} {frame.inlined && <i>inlined </i>}
          </span>
          <span class="place" title={[frame.file, frame.module].filter(Boolean).join("\n")}>
            {framePlace(frame)}
          </span>
        </li>
      ))}
    </ol>
  );
}
