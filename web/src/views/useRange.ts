import { useEffect, useState } from "preact/hooks";
import { formatRange, parseRange, type Range } from "../lib/range";
import { go, setting } from "../state/address";

/** Browsers limit how often a page may change its address. */
const SETTLE_MS = 200;

/** A zoom that the address holds under `key`. It is null until something is chosen. */
export function useRange(key: string): [Range | null, (range: Range | null) => void] {
  const stored = setting(key);
  const [moving, setMoving] = useState<{ range: Range | null }>();
  useEffect(() => {
    if (!moving) return undefined;
    const timer = setTimeout(() => {
      go({ settings: { [key]: moving.range && formatRange(moving.range) } }, "replace");
      setMoving((latest) => (latest === moving ? undefined : latest));
    }, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [moving]);
  return [moving ? moving.range : parseRange(stored), (range) => setMoving({ range })];
}
