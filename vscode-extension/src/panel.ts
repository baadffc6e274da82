/** The results panel. Its page gets data by message only, and never as markup. */

import { randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";
import { LANGUAGE } from "./files";
import type { Action, Activity, Begun, PanelMessage, PanelState, Report, Shown } from "./protocol";

/** Files are polled, since a watcher misses those on network drives and behind links. */
const POLL_MS = 1000;
/** After an edit, a result fades unless the server vouches for it within this time. */
const GRACE_MS = 200;

function notice(title: string, subject: string, ...paragraphs: string[]): Report {
  return { title, tone: "open", subject, paragraphs, sections: [], actions: [] };
}

/** That of a button, or of a bar in a section. */
function actionAt({ report, onNeuron }: Shown, index: number, place?: number): Action | undefined {
  if (place === undefined) return report.actions[index];
  const section = report.sections[place];
  const neuron = section?.kind === "chart" && section.bars[index]?.neuron;
  if (!onNeuron || !neuron) return undefined;
  return { ...onNeuron, arguments: [...onNeuron.arguments, neuron] };
}

async function perform(action: Action): Promise<void> {
  const parameters = [...action.arguments];
  if (action.file !== null) {
    const suffix = path.extname(action.file).slice(1);
    const chosen = await vscode.window.showSaveDialog({
      title: action.title,
      defaultUri: vscode.Uri.file(path.normalize(action.file)),
      filters: { [suffix]: [suffix] },
    });
    if (!chosen) return;
    parameters.push(chosen.fsPath);
  }
  await vscode.commands.executeCommand(action.command, ...parameters);
}

export class Panel {
  private view: vscode.WebviewPanel | undefined;
  /** The report on show comes last, after the one that it is a detail of. */
  private shown: Shown[] = [];
  /** What stands in for the report of a run that has not given one. */
  private placeholder: Report | undefined;
  private running: { activity: Activity; cancel: () => void } | undefined;
  private edits = 0;
  private checking = false;
  private doubt: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly whatChanged: (basis: string) => Promise<string | null>,
  ) {
    const poll = setInterval(() => this.view?.visible && void this.check(), POLL_MS);
    context.subscriptions.push(
      { dispose: () => clearInterval(poll) },
      vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
        if (document.languageId !== LANGUAGE || contentChanges.length === 0) return;
        this.edits += 1;
        this.doubt ??= setTimeout(() => this.mark("the text has changed"), GRACE_MS);
        void this.check();
      }),
    );
  }

  begin({ subject }: Begun): void {
    this.shown = [];
    this.placeholder = notice("No verdict yet", subject);
    this.reveal();
  }

  show(shown: Shown): void {
    this.shown = [...(shown.detail ? this.shown.slice(0, 1) : []), shown];
    this.placeholder = undefined;
    this.reveal();
    void this.check();
  }

  serverStopped(): void {
    const reason = "The server stopped before the run ended. Run it again.";
    this.placeholder &&= notice("No verdict", this.placeholder.subject, reason);
    this.draw();
  }

  setRunning(running: Panel["running"]): void {
    this.running = running;
    this.draw();
  }

  private reveal(): void {
    this.view ??= this.create();
    this.view.reveal(undefined, true);
    this.draw();
  }

  /** Ask whether the report still stands, until an answer is about the latest text. */
  private async check(): Promise<void> {
    if (this.checking) return;
    const [shown, edits] = [this.shown.at(-1), this.edits];
    this.checking = true;
    const changed = shown
      ? await this.whatChanged(shown.basis).catch(() => "the server is not there to check it")
      : null;
    this.checking = false;
    if (shown !== this.shown.at(-1) || edits !== this.edits) return this.check();
    clearTimeout(this.doubt);
    this.doubt = undefined;
    this.mark(changed);
  }

  private mark(outdated: string | null): void {
    const shown = this.shown.at(-1);
    if (!shown || shown.outdated === outdated) return;
    for (const each of this.shown) each.outdated = outdated;
    this.draw();
  }

  private draw(): void {
    const shown = this.shown.at(-1);
    const state: PanelState = {
      report: shown?.report ?? this.placeholder,
      outdated: shown?.outdated ?? null,
      canGoBack: this.shown.length > 1,
      activity: this.running?.activity,
    };
    void this.view?.webview.postMessage(state);
  }

  private receive(message: PanelMessage): void {
    if (message.kind === "cancel") this.running?.cancel();
    if (message.kind === "back") this.shown.splice(1);
    if (message.kind !== "act") {
      void this.check().then(() => this.draw());
      return;
    }
    const shown = this.shown.at(-1);
    const action = shown && actionAt(shown, message.index, message.section);
    if (action) {
      perform(action).catch((error: unknown) => vscode.window.showErrorMessage(String(error)));
    }
  }

  private create(): vscode.WebviewPanel {
    const root = vscode.Uri.joinPath(this.context.extensionUri, "dist", "webview");
    const view = vscode.window.createWebviewPanel(
      "flowcert.results",
      "Flowcert results",
      { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
      { enableScripts: true, enableForms: false, localResourceRoots: [root] },
    );
    const { webview } = view;
    const address = (name: string) =>
      webview.asWebviewUri(vscode.Uri.joinPath(root, name)).toString();
    const nonce = randomUUID();
    const policy =
      `default-src 'none'; img-src data:; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}';` +
      " base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";
    webview.html = `<!DOCTYPE html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${policy}">
          <title>Flowcert results</title>
          <link rel="stylesheet" nonce="${nonce}" href="${address("page.css")}">
        </head>
        <body><script nonce="${nonce}" src="${address("page.js")}"></script></body>
      </html>`;
    webview.onDidReceiveMessage((message: PanelMessage) => this.receive(message));
    view.onDidDispose(() => (this.view = undefined));
    return view;
  }
}
