/** Intervals as bars on one axis through zero. */

import type { Bar, Interval } from "../protocol";
import { button, element } from "./elements";

type Scale = (value: number) => number;

/** From a value to a percentage of the track, with room at an end for the bars that have none. */
function scaleFor(bars: Bar[]): Scale {
  const intervals = bars.flatMap((bar) => [bar.interval, ...(bar.previous ? [bar.previous] : [])]);
  const ends = intervals.flat().filter((end) => end !== null);
  const [least, most] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  const left = intervals.some(([lower]) => lower === null) ? 10 : 0;
  const right = intervals.some(([, upper]) => upper === null) ? 10 : 0;
  return (value) => left + ((value - least) / (most - least || 1)) * (100 - left - right);
}

function span(className: string, [lower, upper]: Interval, scale: Scale): HTMLElement {
  const made = element("div", className);
  const start = lower === null ? 0 : scale(lower);
  made.style.left = `${start}%`;
  made.style.width = `${(upper === null ? 100 : scale(upper)) - start}%`;
  return made;
}

export function chart(bars: Bar[], choose: (index: number) => void): HTMLElement {
  const scale = scaleFor(bars);
  const rows = bars.map((bar, index) => {
    const track = element("div", "track", span(`bar ${bar.tone ?? ""}`, bar.interval, scale));
    if (bar.previous) track.append(span("previous", bar.previous, scale));
    track.append(span("zero", [0, 0], scale));
    const label = element("div", "label", bar.label);
    label.title = bar.label;
    if (bar.neuron) {
      label.replaceChildren(button(bar.label, "link", () => choose(index)));
      label.title = track.title = `Show neuron ${bar.neuron}`;
      track.classList.add("link");
      track.addEventListener("click", () => choose(index));
    }
    const texts = [element("div", "value", bar.text), element("div", "change", bar.change)];
    return element("div", "row", label, track, ...texts);
  });
  return element("div", "chart", ...rows);
}
