import type { ComponentChildren } from "preact";
import type { Loading } from "../state/api";

interface Props {
  role: "status" | "alert";
  title: string;
  children?: ComponentChildren;
}

/** Fills a tab that has nothing else to show. */
export function Message({ role, title, children }: Props) {
  return (
    <div class="message" role={role}>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** A line in place of a document that has not come. */
export function Pending({ loading }: { loading: Loading<unknown> }) {
  return loading.status === "failed" ? (
    <p class="reason failure" role="alert">
      {loading.message}
    </p>
  ) : (
    <p class="muted" role="status">
      Loading…
    </p>
  );
}
