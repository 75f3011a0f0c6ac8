/** Fetches one of the server's documents, or throws an error that is fit to show. */
export async function fetchDocument<Document>(
  route: string,
  query: string,
  signal: AbortSignal,
): Promise<Document> {
  const response = await fetch(`api/${route}${query}`, { signal }).catch(() => {
    throw new Error(
      "the server does not answer; run whywait serve again, and open the URL that it prints",
    );
  });
  const body = (await response.json().catch(() => null)) as {
    format?: string;
    error?: string;
  } | null;
  if (response.ok && body?.format === `whywait.${route}`) return body as Document;
  throw new Error(
    body?.error ?? `the server's answer (HTTP ${response.status}) is not a ${route} document`,
  );
}
