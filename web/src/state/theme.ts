import { computed, effect, signal } from "@preact/signals";
import { go, setting } from "./address";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = signal(prefersDark.matches ? "dark" : "light");
prefersDark.addEventListener(
  "change",
  ({ matches }) => (system.value = matches ? "dark" : "light"),
);

const chosen = computed(() => {
  const name = setting("theme");
  return name === "light" || name === "dark" ? name : system.value;
});

/** It changes only once the page's colours have, so that a canvas can read them. */
export const theme = signal(chosen.peek());
effect(() => {
  document.documentElement.dataset.theme = chosen.value;
  theme.value = chosen.value;
});

export function switchTheme(): void {
  const other = theme.value === "dark" ? "light" : "dark";
  go({ settings: { theme: other === system.value ? null : other } }, "replace");
}
