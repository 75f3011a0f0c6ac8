import type { View } from "../../lib/documents";
import { counted, duration, interval } from "../../lib/format";
import type { Group, Groups, Requests } from "../../lib/requests";
import { go, setting } from "../../state/address";
import "../../styles/requests.css";
import "../../styles/sheet.css";
import { Link } from "../Link";
import { Message, Pending } from "../Message";
import { Sentence } from "../Sentence";
import { useDocument } from "../useDocument";
import { Contrast } from "./Contrast";
import { LatencyPlot } from "./LatencyPlot";

interface Choice {
  key: "group" | "task";
  value: string;
  label: string;
}

function Slowest({ group }: { group: Group }) {
  const key = group.id === null ? "actor" : "request";
  return (
    <table class="figures slowest" aria-label="The slowest requests">
      <thead>
        <tr>
          <th>The slowest</th>
          <th class="number">took</th>
          <th class="number" title="From its arrival until the server read it">
            unread for
          </th>
          <th>when</th>
          <th>ended by</th>
          <th>connection</th>
        </tr>
      </thead>
      <tbody>
        {group.slowest.map(({ id, start_ns, dur_ns, queued_ns, actor, connection }) => (
          <tr key={id}>
            <td>
              <Link to={{ view: { [key]: id } }}>
                {key} {id}
              </Link>
            </td>
            <td class="number">{duration(dur_ns)}</td>
            <td class="number">{queued_ns === null ? "–" : duration(queued_ns)}</td>
            <td>{interval(start_ns, start_ns + dur_ns)}</td>
            <td>{actor?.name}</td>
            <td>{connection}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Percentiles({ group }: { group: Group }) {
  const link = (which: string, text: string) => (
    <Link to={{ view: { request: `${which}@${group.id ?? group.name}` } }}>{text}</Link>
  );
  const figures = { p50: group.p50_ns, p99: group.p99_ns, slowest: group.max_ns };
  return (
    <ul class="percentiles">
      {Object.entries(figures).map(
        ([which, ns]) =>
          ns !== null && (
            <li key={which}>
              {link(which, which)} <b>{duration(ns)}</b>
            </li>
          ),
      )}
      {!group.count && <li>{link("slowest", "Explain the longest without an answer")}</li>}
    </ul>
  );
}

function GroupView({ group, choice }: { group: Group; choice: View }) {
  return (
    <>
      <Percentiles group={group} />
      {group.contrast && (
        <p class="summary">
          <Sentence text={group.contrast} />
        </p>
      )}
      {group.notes.map((note) => (
        <p key={note.kind} class="muted">
          {note.text}
        </p>
      ))}
      {group.count > 0 && (
        <>
          <LatencyPlot group={group} choice={choice} />
          <Contrast group={group} />
          <Slowest group={group} />
        </>
      )}
    </>
  );
}

function Chosen({ choice }: { choice: View }) {
  const loading = useDocument<Requests>("requests", choice);
  const group = loading.status === "ready" ? loading.document.groups[0] : undefined;
  return group ? <GroupView group={group} choice={choice} /> : <Pending loading={loading} />;
}

function Picker({ choices, chosen }: { choices: Choice[]; chosen: Choice }) {
  const choose = (index: number) => {
    const { key, value } = choices[index] ?? chosen;
    go({ settings: { group: null, task: null, during: null, [key]: value } });
  };
  return (
    <select aria-label="Requests" onChange={(event) => choose(event.currentTarget.selectedIndex)}>
      {choices.map((choice) => (
        <option key={choice.key + choice.value} selected={choice === chosen}>
          {choice.label}
        </option>
      ))}
    </select>
  );
}

function choicesOf({ groups, tasks }: Groups): Choice[] {
  const ofGroups = groups.map(({ id, name, count }): Choice => {
    return { key: "group", value: String(id), label: `${name}: ${counted(count, "request")}` };
  });
  const ofTasks = tasks.map(({ name, count }): Choice => {
    return { key: "task", value: name, label: `${name}: ${count.toLocaleString("en")} lives` };
  });
  return [...ofGroups, ...ofTasks];
}

export function RequestsTab() {
  const loading = useDocument<Groups>("groups", {});
  if (loading.status !== "ready")
    return (
      <div class="sheet">
        <Pending loading={loading} />
      </div>
    );
  const choices = choicesOf(loading.document);
  for (const key of ["group", "task"] as const) {
    const value = setting(key);
    if (value !== undefined && !choices.some((each) => each.key === key && each.value === value))
      choices.push({ key, value, label: value });
  }
  const chosen = choices.find(({ key, value }) => setting(key) === value) ?? choices[0];
  if (!chosen)
    return (
      <Message role="status" title="The trace has no requests">
        <p>
          No traced server answered on a connection, and no tasks share a name. To make each call of
          a function a request, record with <code>--span FUNCTION</code>.
        </p>
      </Message>
    );
  return (
    <div class="sheet requests">
      <Picker choices={choices} chosen={chosen} />
      <Chosen key={chosen.key + chosen.value} choice={{ [chosen.key]: chosen.value }} />
    </div>
  );
}
