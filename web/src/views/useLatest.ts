import { useEffect, useRef, useState } from "preact/hooks";
import type { View } from "../lib/documents";
import { apiUrl, fetchDocument, startLoading } from "../state/api";

export interface Latest<Document> {
  /** The last answer, which may be for earlier parameters. */
  document: Document | undefined;
  failure: string | undefined;
  isCurrent: boolean;
}

/**
 * For parameters that a gesture changes many times a second: one request runs at a time, and the
 * next is for the parameters of that moment. Null asks for nothing.
 */
export function useLatest<Document>(route: string, parameters: View | null): Latest<Document> {
  const url = parameters && apiUrl(route, parameters);
  const [last, setLast] = useState<{ url?: string; document?: Document; failure?: string }>({});
  const cancel = useRef<() => void>();
  useEffect(() => {
    if (!parameters || !url || cancel.current || last.url === url) return;
    cancel.current = startLoading(
      (abort) => fetchDocument<Document>(route, parameters, abort),
      (outcome) => {
        cancel.current = undefined;
        setLast(({ document }) =>
          outcome.status === "failed"
            ? { url, document, failure: outcome.message }
            : { url, document: outcome.status === "ready" ? outcome.document : document },
        );
      },
    );
  }, [url, last]);
  useEffect(() => () => cancel.current?.(), []);
  return { document: last.document, failure: last.failure, isCurrent: last.url === url };
}
