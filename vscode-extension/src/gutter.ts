/** Each rule's state, as an icon before its first line and a word after it. */

import * as vscode from "vscode";
import { RULE_STATES, type Rules } from "./protocol";

/** After an edit, the old states stay this long at most, so that typing does not make them blink. */
const GRACE_MS = 250;

const COLOURS: Partial<Record<(typeof RULE_STATES)[number], string>> = {
  refuted: "editorError.foreground",
  unknown: "editorWarning.foreground",
  bounded: "editorWarning.foreground",
};

export class Gutter {
  private readonly latest = new Map<string, Rules>();
  private readonly icons;
  private expiry: NodeJS.Timeout | undefined;

  constructor(context: vscode.ExtensionContext) {
    this.icons = RULE_STATES.map((state) => ({
      state,
      decoration: vscode.window.createTextEditorDecorationType({
        gutterIconPath: context.asAbsolutePath(`media/gutter/${state}.svg`),
        gutterIconSize: "contain",
        isWholeLine: true,
        after: {
          color: new vscode.ThemeColor(COLOURS[state] ?? "editorCodeLens.foreground"),
          fontStyle: "italic",
          margin: "0 0 0 2em",
        },
      }),
    }));
    context.subscriptions.push(
      ...this.icons.map((icon) => icon.decoration),
      vscode.window.onDidChangeVisibleTextEditors(() => this.draw()),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (!this.latest.has(document.uri.toString())) return;
        this.expiry ??= setTimeout(() => this.draw(), GRACE_MS);
      }),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => {
        this.latest.delete(uri.toString());
        this.draw();
      }),
    );
  }

  update(rules: Rules): void {
    const document = vscode.workspace.textDocuments.find(({ uri }) => uri.toString() === rules.uri);
    if (document?.version !== rules.version) return; // Newer states are on their way.
    this.latest.set(rules.uri, rules);
    this.draw();
  }

  clear(): void {
    this.latest.clear();
    this.draw();
  }

  private draw(): void {
    clearTimeout(this.expiry);
    this.expiry = undefined;
    for (const editor of vscode.window.visibleTextEditors) {
      const known = this.latest.get(editor.document.uri.toString());
      const rules = known?.version === editor.document.version ? known.rules : [];
      const taken = new Set<number>(); // Rules that share a line show the worst of their states.
      for (const { state, decoration } of this.icons) {
        const marks: vscode.DecorationOptions[] = [];
        for (const { line, inherited } of rules.filter((rule) => rule.state === state)) {
          if (taken.has(line)) continue;
          taken.add(line);
          const contentText = inherited ? `inherited: ${state}` : state;
          const range = new vscode.Range(line, 0, line, 0);
          marks.push({ range, renderOptions: { after: { contentText } } });
        }
        editor.setDecorations(decoration, marks);
      }
    }
  }
}
