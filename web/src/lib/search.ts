import type { Box, Frame } from "./documents";
import { framePlace } from "./format";

const frameWords = (frame: Frame) => `${frame.function ?? ""} (${framePlace(frame)})`;

/** The first thing that a box or its details say that holds the text, in any case. */
export function matchIn(box: Box, text: string): string | undefined {
  const wanted = text.trim().toLowerCase();
  const places = [...box.activities, ...box.via, ...box.serving];
  const said = [
    box.name,
    box.command,
    ...box.members.map(({ actor }) => actor.name),
    ...places.flatMap(({ site, resource, cause }) => [site, resource, cause]),
    ...[...places, ...box.functions].flatMap(({ stack }) => stack.map(frameWords)),
  ];
  return said.find((words) => words?.toLowerCase().includes(wanted)) ?? undefined;
}
