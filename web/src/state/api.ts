import type { View } from "../lib/documents";
import { parseForShowing } from "../lib/format";
import { token } from "./address";
import { embeddedDocument, isStandalone } from "./standalone";

export type Loading<Document> =
  | { status: "loading" }
  | { status: "failed"; message: string }
  | { status: "ready"; document: Document };

export function apiUrl(route: string, parameters: View): string {
  const query = new URLSearchParams(token === null ? {} : { token });
  for (const [key, value] of Object.entries(parameters)) query.set(key, String(value));
  return `api/${route}?${query.toString()}`;
}

/** The server's response if it is a success. Otherwise throws an error that is fit to show. */
async function ask(route: string, parameters: View, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(apiUrl(route, parameters), { signal }).catch(() => {
    throw new Error(
      "the server does not answer; run whywait serve again, and open the URL that it prints",
    );
  });
  if (response.ok) return response;
  const body = (await response.json().catch(() => null)) as { error?: string } | null;
  throw new Error(body?.error ?? `the server's answer is HTTP ${response.status}`);
}

export async function fetchDocument<Document>(
  route: string,
  parameters: View,
  signal: AbortSignal,
): Promise<Document> {
  if (isStandalone) return embeddedDocument(route, parameters) as Document;
  const response = await ask(route, parameters, signal);
  const body = (await response
    .text()
    .then(parseForShowing)
    .catch(() => null)) as { format?: string } | null;
  if (body?.format === `whywait.${route}`) return body as Document;
  throw new Error(`the server's answer is not a ${route} document`);
}

export async function fetchFile(route: string, parameters: View): Promise<Blob> {
  return (await ask(route, parameters)).blob();
}

/** Reports the outcome unless it is cancelled first, by the function that it returns. */
export function startLoading<Document>(
  work: (signal: AbortSignal) => Promise<Document>,
  report: (outcome: Loading<Document>) => void,
): () => void {
  const controller = new AbortController();
  const finish = (outcome: Loading<Document>) => {
    if (!controller.signal.aborted) report(outcome);
  };
  work(controller.signal).then(
    (document) => finish({ status: "ready", document }),
    (error: unknown) =>
      finish({ status: "failed", message: error instanceof Error ? error.message : String(error) }),
  );
  return () => controller.abort();
}
