import { useEffect, useRef, useState } from "preact/hooks";
import type { Matches } from "../lib/documents";
import { actorIdentity, boxTime, duration } from "../lib/format";
import { waitsQuery } from "../lib/queries";
import { matchIn } from "../lib/search";
import { go, type Move } from "../state/address";
import { fetchDocument, startLoading, type Loading } from "../state/api";
import { spotlight } from "../state/spotlight";
import { isStandalone } from "../state/standalone";
import { shownGraph } from "../state/trace";
import { useShortcuts } from "./useShortcuts";

const MOST_BOXES = 6;
const TYPING_PAUSE_MS = 120;

interface Choice {
  kind: string;
  name: string;
  aside: string;
  move: Move;
}

function useActors(text: string): Loading<Matches> | undefined {
  const [found, setFound] = useState<{ text: string; outcome: Loading<Matches> }>();
  useEffect(() => {
    if (!text || isStandalone) return undefined;
    return startLoading(
      async (abort) => {
        await new Promise((resume) => setTimeout(resume, TYPING_PAUSE_MS));
        return fetchDocument<Matches>("search", { q: text }, abort);
      },
      (outcome) => setFound({ text, outcome }),
    );
  }, [text]);
  return found?.text === text ? found.outcome : undefined;
}

function boxChoices(text: string): Choice[] {
  return [...(shownGraph.value?.boxes ?? [])]
    .sort((a, b) => Number(b.critical) - Number(a.critical) || b.dur_ns - a.dur_ns)
    .flatMap((box) => {
      const match = matchIn(box, text);
      if (match === undefined) return [];
      const aside = boxTime(box) + (match === box.name ? "" : ` · ${match}`);
      return { kind: "box", name: box.name, aside, move: { tab: null, box: box.id, moment: null } };
    })
    .slice(0, MOST_BOXES);
}

function traceChoices(text: string, { actors }: Matches): Choice[] {
  const waits = { tab: "sql", settings: { sql: waitsQuery(text) } };
  return [
    ...actors.map(({ actor, dur_ns }) => ({
      kind: actor.kind,
      name: actor.name,
      aside: `${duration(dur_ns)} · ${actorIdentity(actor)}`,
      move: { view: { actor: actor.id } },
    })),
    { kind: "SQL", name: "All waits", aside: `in or on “${text}”`, move: waits },
  ];
}

export function Search() {
  const input = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState("");
  const [place, setPlace] = useState(0);
  const text = typed.trim();
  const actors = useActors(text);
  const choices = text
    ? [
        ...boxChoices(text),
        ...(actors?.status === "ready" ? traceChoices(text, actors.document) : []),
      ]
    : [];
  const type = (next: string) => {
    setTyped(next);
    setPlace(0);
    spotlight.value = next.trim() ? (box) => matchIn(box, next) !== undefined : undefined;
  };
  const choose = (choice: Choice | undefined) => {
    if (!choice) return;
    input.current?.blur();
    go(choice.move);
  };
  const keys: Record<string, () => void> = {
    ArrowDown: () => setPlace(Math.min(place + 1, Math.max(choices.length - 1, 0))),
    ArrowUp: () => setPlace(Math.max(place - 1, 0)),
    Enter: () => choose(choices[place]),
    Escape: () => input.current?.blur(),
  };
  useShortcuts({ "/": () => input.current?.focus() });
  return (
    <div class="search">
      <input
        ref={input}
        role="combobox"
        aria-label="Search"
        aria-expanded={!!text}
        aria-controls="choices"
        aria-activedescendant={choices[place] && `choice-${place}`}
        placeholder="Search names, functions, files ( / )"
        maxLength={200}
        value={typed}
        onInput={(event) => type(event.currentTarget.value)}
        onBlur={() => type("")}
        onKeyDown={(event) => {
          if (event.key in keys) event.preventDefault();
          keys[event.key]?.();
        }}
      />
      {text && (
        <ul
          class="popup"
          id="choices"
          role="listbox"
          onMouseDown={(event) => event.preventDefault()}
        >
          {choices.map((choice, i) => (
            <li
              key={i}
              id={`choice-${i}`}
              role="option"
              aria-selected={i === place}
              onClick={() => choose(choice)}
            >
              <span class="kind">{choice.kind}</span> <b>{choice.name}</b>{" "}
              <span class="muted">{choice.aside}</span>
            </li>
          ))}
          {actors?.status === "failed" && <li class="reason">{actors.message}</li>}
          {!actors && !isStandalone && <li class="muted">Searching the trace…</li>}
          {isStandalone && !choices.length && <li class="muted">Nothing in this graph matches.</li>}
        </ul>
      )}
    </div>
  );
}
