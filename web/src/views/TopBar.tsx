import { Link } from "./Link";
import { TABS, type Tab } from "./tabs";

export function TopBar({ current }: { current: Tab }) {
  return (
    <div class="top-bar">
      <span class="brand">whywait</span>
      <nav class="tabs" aria-label="Views">
        {TABS.map((tab) => (
          <Link
            key={tab.title}
            to={{ tab: tab.name }}
            aria-current={tab === current ? "page" : undefined}
          >
            {tab.title}
          </Link>
        ))}
      </nav>
    </div>
  );
}
