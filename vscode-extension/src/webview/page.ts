/** The page inside the results panel. */

import type { Activity, PanelMessage, PanelState, Report, Section } from "../protocol";
import { chart } from "./chart";
import { button, element, prose } from "./elements";

declare function acquireVsCodeApi(): { postMessage(message: PanelMessage): void };

const host = acquireVsCodeApi();

function content(section: Section, place: number): HTMLElement {
  switch (section.kind) {
    case "chart":
      return chart(section.bars, (index) =>
        host.postMessage({ kind: "act", index, section: place }),
      );
    case "picture": {
      const picture = element("img", section.pixelated ? "pixels" : "plot");
      return Object.assign(picture, { src: section.source, alt: section.title });
    }
    case "table": {
      const row = (tag: "th" | "td", cells: string[]) =>
        element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
      const rows = section.rows.map((cells) => row("td", cells));
      return element(
        "div",
        "table",
        element(
          "table",
          "",
          ...(section.header.length ? [row("th", section.header)] : []),
          ...rows,
        ),
      );
    }
  }
}

function describe(report: Report): HTMLElement[] {
  const buttons = report.actions.map(({ title }, index) =>
    button(title, index ? "secondary" : "", () => host.postMessage({ kind: "act", index })),
  );
  const header = element(
    "header",
    report.tone,
    element("h1", "", report.title),
    element("p", "note", report.subject),
    ...report.paragraphs.map((text) => element("p", "", ...prose(text))),
  );
  const sections = report.sections.map((section, place) =>
    element(
      "section",
      "",
      element("h2", "", section.title),
      element("p", "note", ...prose(section.note)),
      content(section, place),
    ),
  );
  return [header, element("nav", "", ...buttons), ...sections];
}

// These stay in the page, since a button that is replaced during a click loses the click.
const doing = element("span", "");
const meter = Object.assign(element("progress", ""), { max: 100 });
const cancel = button("Cancel", "secondary", () => host.postMessage({ kind: "cancel" }));
const running = element("aside", "running", doing, meter, cancel);
const outdated = element("aside", "outdated");
const back = button("Back to the result", "secondary back", () =>
  host.postMessage({ kind: "back" }),
);
const main = element("main", "");
let drawn = "";

function showActivity(activity: Activity | undefined): void {
  running.hidden = !activity;
  doing.textContent = [activity?.title, activity?.message].filter(Boolean).join(": ");
  if (activity?.percentage) meter.value = activity.percentage;
  else meter.removeAttribute("value");
}

window.addEventListener("message", ({ data }: MessageEvent<PanelState>) => {
  showActivity(data.activity);
  outdated.hidden = !data.outdated;
  outdated.textContent = `Out of date: ${data.outdated ?? ""}.`;
  back.hidden = !data.canGoBack;
  main.classList.toggle("faded", Boolean(data.outdated ?? data.activity));
  const report = JSON.stringify(data.report ?? null);
  if (report !== drawn) {
    main.replaceChildren(...(data.report ? describe(data.report) : []));
    window.scrollTo(0, 0);
  }
  drawn = report;
  if (!main.isConnected) document.body.append(running, outdated, back, main);
});
host.postMessage({ kind: "ready" });
