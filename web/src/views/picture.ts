// The graph as plain SVG, for programs that know no HTML. It copies what the browser laid out.
import type { Report } from "../lib/documents";
import { duration } from "../lib/format";
import type { Rectangle } from "../lib/layout";

const MARGIN = 16;
const LEAST_WIDTH = 760;
const LINE_HEIGHT = 20;
const FAMILY = "system-ui, sans-serif";
// XML cannot hold these, even escaped.
// eslint-disable-next-line no-control-regex
const NOT_XML = /[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g;

function add(parent: Element, name: string, attributes: object, text = ""): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes))
    element.setAttribute(key, String(typeof value === "number" ? +value.toFixed(1) : value));
  element.textContent = text.replace(NOT_XML, "\ufffd");
  return parent.appendChild(element);
}

function widthOf(text: string, font: string): number {
  const pen = document.createElement("canvas").getContext("2d");
  if (!pen) return 0;
  pen.font = `${font} ${FAMILY}`;
  return pen.measureText(text).width;
}

function shortened(text: string, font: string, width: number): string {
  let kept = Array.from(text).slice(0, width);
  while (kept.length && widthOf(`${kept.join("")}…`, font) > width) kept = kept.slice(0, -1);
  return `${kept.join("")}…`;
}

function wrapped(text: string, font: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of text.split(" ")) {
    const longer = `${lines.at(-1) ?? ""} ${word}`;
    if (lines.length && widthOf(longer, font) <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

/** Where an element is within `origin`, as if that were not zoomed. */
function placeOf(element: Element, origin: Element): Rectangle {
  const zoom = new DOMMatrix(getComputedStyle(origin).transform).a;
  const [own, base] = [element.getBoundingClientRect(), origin.getBoundingClientRect()];
  const [x, y] = [(own.x - base.x) / zoom, (own.y - base.y) / zoom];
  return { x, y, width: own.width / zoom, height: own.height / zoom };
}

/** Copies an element's background, border and text, and then those of its children. */
function copyHtml(parent: Element, element: Element, origin: Element): void {
  const style = getComputedStyle(element);
  const place = placeOf(element, origin);
  const border = parseFloat(style.borderTopWidth);
  // Hatching becomes its first colour.
  const fill = /rgb\(.*?\)/.exec(style.backgroundImage)?.[0] ?? style.backgroundColor;
  const isClear = fill === "rgba(0, 0, 0, 0)";
  if (border || !isClear)
    add(parent, "rect", {
      ...place,
      ...(place.height <= border && { height: 0.1 }),
      rx: parseFloat(style.borderTopLeftRadius),
      fill: isClear ? "none" : fill,
      ...(border && { stroke: style.borderTopColor, "stroke-width": border }),
      ...(style.borderTopStyle === "dashed" && { "stroke-dasharray": "5 4" }),
      ...(style.borderTopStyle === "dotted" && { "stroke-dasharray": "2 2" }),
    });
  const text = element.children.length ? "" : element.textContent.trim();
  if (text) {
    const font = `${style.fontWeight} ${style.fontSize}`;
    const isCut = element.scrollWidth > element.clientWidth;
    const attributes = {
      x: place.x,
      y: place.y + place.height / 2 + 0.35 * parseFloat(style.fontSize),
      fill: style.color,
      "font-size": style.fontSize,
      "font-weight": style.fontWeight,
    };
    add(parent, "text", attributes, isCut ? shortened(text, font, place.width) : text);
  }
  for (const child of element.children) copyHtml(parent, child, origin);
}

function copyEdges(parent: Element, edges: Element): void {
  for (const part of edges.querySelectorAll("polyline, path, text")) {
    const style = getComputedStyle(part);
    const isText = part.tagName === "text";
    const kept = [
      "fill",
      ...(isText ? ["font-size"] : ["stroke", "stroke-width", "stroke-dasharray"]),
    ];
    const attributes = Object.fromEntries([
      ...[...part.attributes].flatMap(({ name, value }) =>
        name === "class" ? [] : [[name, value] as const],
      ),
      ...kept.map((name) => [name, style.getPropertyValue(name)] as const),
    ]);
    // A halo keeps the label readable where it lies on a line.
    if (isText)
      add(
        parent,
        "text",
        { ...attributes, stroke: style.stroke, "stroke-width": 4 },
        part.textContent,
      );
    add(parent, part.tagName, attributes, part.textContent);
  }
}

function find(selector: string): Element {
  const element = document.querySelector(selector);
  if (!element) throw new Error("the graph is not drawn yet");
  return element;
}

export function graphPicture(report: Report): string {
  const [world, edges, legend] = [find(".world"), find(".edges"), find(".legend")];
  const [size, legendSize] = [placeOf(edges, world), placeOf(legend, legend)];
  const inner = Math.max(size.width, legendSize.width, LEAST_WIDTH);
  const title = `${report.subject.label}: ${duration(report.duration_ns)}`;
  const lines = [
    ...wrapped(title, "bold 14px", inner).map((text) => ({ text, weight: "bold" })),
    ...wrapped(report.summary, "14px", inner).map((text) => ({ text, weight: "normal" })),
  ];
  const top = MARGIN + (lines.length + 1) * LINE_HEIGHT;
  const legendTop = top + size.height + LINE_HEIGHT;
  const [width, height] = [inner + 2 * MARGIN, legendTop + legendSize.height + MARGIN].map(
    Math.ceil,
  );

  const frame = { width, height, viewBox: [0, 0, width, height].join(" "), "font-family": FAMILY };
  const svg = add(document.createElement("div"), "svg", frame);
  add(svg, "rect", { width, height, fill: getComputedStyle(find(".screen")).backgroundColor });
  const ink = { x: MARGIN, fill: getComputedStyle(document.body).color, "font-size": 14 };
  for (const [i, { text, weight }] of lines.entries())
    add(svg, "text", { ...ink, y: MARGIN + (i + 0.7) * LINE_HEIGHT, "font-weight": weight }, text);
  const drawing = add(svg, "g", { transform: `translate(${MARGIN} ${top})` });
  copyEdges(drawing, edges);
  for (const box of world.querySelectorAll<HTMLElement>("[data-node]")) {
    const group = add(drawing, "g", { "data-node": box.dataset.node });
    add(group, "title", {}, box.title);
    copyHtml(group, box, world);
  }
  copyHtml(add(svg, "g", { transform: `translate(${MARGIN} ${legendTop})` }), legend, legend);
  return new XMLSerializer().serializeToString(svg);
}
