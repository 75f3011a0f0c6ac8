const DURATION = /(\b\d[\d.]* [nµm]?s\b)/;

/** Text whose times stand out, so that a long sentence can be skimmed. */
export function Sentence({ text }: { text: string }) {
  return <>{text.split(DURATION).map((part, i) => (i % 2 ? <b key={i}>{part}</b> : part))}</>;
}
