/** What the server adds to LSP for a client that asks for it. See reports/panel.py in the engine. */

/** Worst first. */
export const RULE_STATES = [
  "refuted",
  "unknown",
  "bounded",
  "stale",
  "checking",
  "proved",
] as const;

/** The parameters of `flowcert/rules`. */
export interface Rules {
  uri: string;
  version: number;
  rules: { line: number; state: (typeof RULE_STATES)[number] }[];
}

/** The parameters of `flowcert/pickFile`, which is answered with a path or null. */
export interface FileQuestion {
  title: string;
  folder: string | null;
  suffixes: string[];
  candidates: string[];
}

export type Tone = "good" | "bad" | "open";

/** A side with no bound is null. */
export type Interval = [number | null, number | null];

export interface Bar {
  label: string;
  interval: Interval;
  text: string;
  tone: Tone | null;
  previous: Interval | null;
  change: string;
}

export type Section = { title: string; note: string } & (
  | { kind: "table"; header: string[]; rows: string[][] }
  | { kind: "chart"; bars: Bar[] }
  | { kind: "picture"; source: string; pixelated: boolean }
);

/** A button. If `file` suggests a path, the user chooses one, which is the last argument. */
export interface Action {
  title: string;
  command: string;
  arguments: unknown[];
  file: string | null;
}

export interface Report {
  title: string;
  tone: Tone;
  subject: string;
  paragraphs: string[];
  sections: Section[];
  actions: Action[];
}

/** The parameters of `flowcert/report`: a report, and its text's version unless that is gone. */
export interface Shown {
  uri: string;
  version: number | null;
  report: Report;
}

export interface Activity {
  title: string;
  message?: string | undefined;
  percentage?: number | undefined;
}

export interface PanelState {
  report?: Report | undefined;
  stale: boolean;
  activity?: Activity | undefined;
}

export type PanelMessage = { kind: "ready" } | { kind: "cancel" } | { kind: "act"; index: number };
