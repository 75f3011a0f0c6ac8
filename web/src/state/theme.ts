import { signal } from "@preact/signals";

const dark = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = () => (dark.matches ? "dark" : "light");

/** A canvas reads this, to be drawn again when the colours change. */
export const theme = signal(ofSystem());
dark.addEventListener("change", () => (theme.value = ofSystem()));
