import { counted, duration } from "../../lib/format";
import type { Group, Profile } from "../../lib/requests";
import { Link } from "../Link";

interface Props {
  title: string;
  profile: Profile;
  /** The time that fills a bar. Both sides share it. */
  scale: number;
  example: { name: string; request: string };
}

function basis({ walked, count }: Profile): string {
  if (count === 1) return "1 request";
  return `the mean of ${walked < count ? `${walked} of ` : ""}${counted(count, "request")}`;
}

function Side({ title, profile, scale, example }: Props) {
  return (
    <section class="profile" aria-label={title}>
      <h3>
        {title}: {duration(profile.mean_ns)}{" "}
        <span class="muted">
          {basis(profile)} ·{" "}
          <Link to={{ view: { request: example.request } }}>explain {example.name}</Link>
        </span>
      </h3>
      <ol>
        {profile.parts.map((part, i) => (
          <li key={i}>
            <b>{duration(part.mean_ns)}</b>
            <span class="share">
              <i style={{ width: `${(100 * part.mean_ns) / scale}%` }} />
            </span>
            <span>{part.text}</span>
          </li>
        ))}
      </ol>
    </section>
  );
}

/** Where slow requests spend their time, beside typical ones. */
export function Contrast({ group: { typical, slow, id, name } }: { group: Group }) {
  if (!typical || !slow) return null;
  const scale = Math.max(...[...typical.parts, ...slow.parts].map((part) => part.mean_ns), 1);
  const example = (which: string) => ({ name: which, request: `${which}@${id ?? name}` });
  return (
    <div class="side-by-side">
      <Side title="Typical" profile={typical} scale={scale} example={example("p50")} />
      <Side title="Slow" profile={slow} scale={scale} example={example("slowest")} />
    </div>
  );
}
