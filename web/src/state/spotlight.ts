import { signal } from "@preact/signals";
import type { Box } from "../lib/documents";

/** While a search is typed or a finding is pointed at, the boxes that fail this test fade. */
export const spotlight = signal<((box: Box) => boolean) | undefined>(undefined);
