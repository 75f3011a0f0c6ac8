import { signed, verdictSentence, type Change, type Diff } from "../lib/changes";
import { Lines, Remark } from "./Remark";
import { Sentence } from "./Sentence";

const CHANGES_IN_SIGHT = 2;

const sentenceOf = ({ status, significant, text }: Change & { text: string }) =>
  `${status}${significant ? "" : ", within noise"}: ${text}`;

/** The verdict, which opens to list every change, and then the largest that are not noise. */
export function Changes({ diff }: { diff: Diff }) {
  const largest = diff.changes.filter(({ significant }) => significant).slice(0, CHANGES_IN_SIGHT);
  const rest = diff.changes.filter((change) => !largest.includes(change));
  const lines = rest.map((change) => ({
    text: `${signed(change.change_ns)} ${sentenceOf(change)}`,
  }));
  return (
    <>
      <li data-kind="baseline">
        <Remark
          label="Baseline"
          text={<Sentence text={verdictSentence(diff)} />}
          more={rest.length}
        >
          <Lines lines={lines} />
        </Remark>
      </li>
      {largest.map((change, i) => (
        <li key={i} data-kind="change">
          <Remark label={signed(change.change_ns)} text={sentenceOf(change)} />
        </li>
      ))}
    </>
  );
}
