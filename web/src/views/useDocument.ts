import { useEffect, useState } from "preact/hooks";
import type { View } from "../lib/documents";
import { apiUrl, fetchDocument, startLoading, type Loading } from "../state/api";

/** The server's answer for these parameters. An answer for earlier ones is never given. */
export function useDocument<Document>(route: string, parameters: View): Loading<Document> {
  const url = apiUrl(route, parameters);
  const [last, setLast] = useState<{ url: string; outcome: Loading<Document> }>();
  useEffect(
    () =>
      startLoading(
        (abort) => fetchDocument<Document>(route, parameters, abort),
        (outcome) => setLast({ url, outcome }),
      ),
    [url],
  );
  return last?.url === url ? last.outcome : { status: "loading" };
}
