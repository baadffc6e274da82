/** What the server adds to LSP for a client that asks for it. See flowcert_server/client.py. */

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
  /** An inherited rule's line is that of its transformer. */
  rules: { line: number; state: (typeof RULE_STATES)[number]; inherited: boolean }[];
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
  /** As in `2:17`, if the bar is about a neuron. */
  neuron?: string;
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

/** The parameters of `flowcert/begun`. A run has started, so the last one's result is void. */
export interface Begun {
  subject: string;
}

/**
 * The parameters of `flowcert/report`: a report, and its text's version unless that is gone.
 *
 * `basis` stands for the text and the files that it is about. The request `flowcert/outdated`
 * takes `{basis}`, and is answered with what has changed since, or null, even after a restart.
 * A `detail` is about a part of the report before it. A click on a neuron's bar does `onNeuron`,
 * with the neuron as its last argument.
 */
export interface Shown {
  uri: string;
  version: number | null;
  basis: string;
  outdated: string | null;
  detail: boolean;
  onNeuron: Action | null;
  report: Report;
}

export interface Activity {
  title: string;
  message?: string | undefined;
  percentage?: number | undefined;
}

export interface PanelState {
  report?: Report | undefined;
  outdated: string | null;
  canGoBack: boolean;
  activity?: Activity | undefined;
}

/** `act` names a button of the report, or with `section` a bar of that section. */
export type PanelMessage =
  { kind: "ready" | "cancel" | "back" } | { kind: "act"; index: number; section?: number };
