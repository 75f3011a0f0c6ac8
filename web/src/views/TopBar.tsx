import { isStandalone } from "../state/standalone";
import { switchTheme, theme } from "../state/theme";
import "../styles/top-bar.css";
import { Link } from "./Link";
import { Menu } from "./Menu";
import { Search } from "./Search";
import { Share } from "./Share";
import { TABS, type Tab } from "./tabs";

const KEYS = {
  "← →": "Select the box before or after",
  u: "Unfold the selected box",
  y: "Why did it wait?",
  o: "Who waited for it?",
  Esc: "Close the details",
  "+ − 0": "Zoom in, out, to fit",
  "/": "Search",
  "Alt+←": "Back",
};

export function TopBar({ current }: { current: Tab }) {
  return (
    <div class="top-bar">
      <span class="brand">whywait</span>
      <nav class="tabs" aria-label="Views">
        {!isStandalone &&
          TABS.map((tab) => (
            <Link
              key={tab.title}
              to={{ tab: tab.name }}
              aria-current={tab === current ? "page" : undefined}
            >
              {tab.title}
            </Link>
          ))}
      </nav>
      <Search />
      <Share />
      <Menu title="Keys">
        <dl class="keys">
          {Object.entries(KEYS).map(([key, action]) => (
            <div key={key}>
              <dt>{key}</dt>
              <dd>{action}</dd>
            </div>
          ))}
        </dl>
      </Menu>
      <button class="plain" onClick={switchTheme}>
        {theme.value === "dark" ? "Light" : "Dark"}
      </button>
    </div>
  );
}
