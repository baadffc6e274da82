/** Starting and stopping the language server, and showing which of those it is. */

import * as vscode from "vscode";
import {
  LanguageClient,
  RevealOutputChannelOn,
  State,
  WorkDoneProgressCancelNotification,
} from "vscode-languageclient/node";
import { configuredPath, findServer, type Search } from "./discovery";
import { BUNDLED, LANGUAGE, pickFile } from "./files";
import { Gutter } from "./gutter";
import { PrivateEnvironment } from "./install";
import { Panel } from "./panel";
import { RunProgress } from "./progress";
import type { Begun, Rules, Shown } from "./protocol";

/**
 * VS Code keeps a lens's old title for as long as the user types, and even for a reopened file.
 * So a rule's lens names no verdict here, and the gutter draws that instead.
 */
function withoutVerdict(lens: vscode.CodeLens): vscode.CodeLens {
  if (lens.command?.command === "flowcert.explain") {
    lens.command.title = `Check ${String(lens.command.arguments?.[2]) || "inherited rules"}`;
  }
  return lens;
}

export class Server {
  private client: LanguageClient | undefined;
  private dismissNotice: (() => void) | undefined;
  private queue = Promise.resolve();
  private readonly status = vscode.languages.createLanguageStatusItem("flowcert", LANGUAGE);
  private readonly environment;
  private readonly gutter;
  private readonly panel;
  private readonly progress;

  constructor(
    context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.environment = new PrivateEnvironment(context, log);
    this.gutter = new Gutter(context);
    this.panel = new Panel(context, async (basis) => {
      if (!this.client?.isRunning()) throw new Error("The server is not running.");
      return this.client.sendRequest<string | null>("flowcert/outdated", { basis });
    });
    this.progress = new RunProgress(this.panel, (token) => {
      void this.client?.sendNotification(WorkDoneProgressCancelNotification.type, { token });
    });
    this.status.name = "Flowcert";
    context.subscriptions.push(this.status);
  }

  restart(): Promise<void> {
    return this.enqueue(async () => {
      await this.stop();
      await this.start();
    });
  }

  install(): Promise<void> {
    return this.enqueue(async () => {
      if (!vscode.workspace.isTrusted || !(await this.environment.install())) return;
      await this.stop();
      await this.environment.tidy();
      await this.start();
    });
  }

  /** Whether the server runs. If it does not, the user is told why and offered a remedy. */
  async ensureRunning(): Promise<boolean> {
    await this.queue;
    if (!vscode.workspace.isTrusted) {
      void vscode.window.showWarningMessage("Trust this workspace to let Flowcert run.");
    } else if (!this.client?.isRunning()) {
      const search = await findServer(this.environment);
      if (search.server || configuredPath()) await this.restart();
      else await this.offerInstall(search);
    }
    return this.client?.isRunning() ?? false;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error: unknown) => this.log.warn(String(error)));
  }

  /** Starts and stops take turns, so that there are never two servers. */
  private enqueue(step: () => Promise<void>): Promise<void> {
    this.queue = this.queue.then(step).catch((error: unknown) => {
      this.log.error(String(error));
      this.showTrouble("the server did not start", "Show Logs", "flowcert.showLogs");
    });
    return this.queue;
  }

  private async start(): Promise<void> {
    this.dismissNotice?.();
    if (!vscode.workspace.isTrusted) {
      this.showTrouble("highlighting only", "Manage Trust", "workbench.trust.manage");
      return;
    }
    const search = await findServer(this.environment);
    for (const line of search.tried) this.log.info(`Looked in ${line}`);
    if (configuredPath() && search.tried[0]) this.showWrongPath(search);
    if (!search.server) {
      this.showTrouble("no server", "Install", "flowcert.installServer");
      if (!configuredPath()) void this.offerInstall(search);
      return;
    }
    const { command, place, version } = search.server;
    this.log.info(`Starting ${version} from ${place}: ${command}`);
    this.client = this.connect(command, `${version} from ${place}`);
    await this.client.start();
  }

  private connect(command: string, description: string): LanguageClient {
    const client = new LanguageClient(
      "flowcert",
      "Flowcert",
      { command },
      {
        documentSelector: ["file", "untitled", BUNDLED].map((scheme) => ({
          scheme,
          language: LANGUAGE,
        })),
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        markdown: { supportHtml: true }, // To set a plot beside its table.
        initializationOptions: { graphical: true },
        middleware: {
          provideCodeLenses: async (document, token, next) =>
            (await next(document, token))?.map(withoutVerdict),
          handleWorkDoneProgress: (token, step, next) => {
            this.progress.handle(token, step);
            if (step.kind === "end") next(token, step);
          },
        },
      },
    );
    client.onNotification("flowcert/rules", (rules: Rules) => this.gutter.update(rules));
    client.onNotification("flowcert/report", (shown: Shown) => this.panel.show(shown));
    client.onNotification("flowcert/begun", (begun: Begun) => this.panel.begin(begun));
    client.onRequest("flowcert/pickFile", pickFile);
    client.onDidChangeState(({ newState }) => {
      if (newState === State.Running) {
        this.status.text = description;
        this.status.severity = vscode.LanguageStatusSeverity.Information;
        this.status.command = { title: "Show Logs", command: "flowcert.showLogs" };
      } else if (newState === State.Stopped) {
        this.gutter.clear();
        this.progress.end();
        this.panel.serverStopped();
        this.showTrouble("the server has stopped", "Restart", "flowcert.restart");
      }
    });
    return client;
  }

  private showTrouble(text: string, title: string, command: string): void {
    this.status.text = `Flowcert: ${text}`;
    this.status.severity = vscode.LanguageStatusSeverity.Warning;
    this.status.command = { title, command };
  }

  /** As a progress bar, which is the one kind of notice that an extension can take back. */
  private showWrongPath({ server, tried }: Search): void {
    const fault = (tried[0] ?? "").replace(/^[^:]*: /, "").replaceAll("](", "] (");
    const setting = encodeURIComponent(JSON.stringify(["flowcert.serverPath"]));
    const message =
      `${fault}. [Mend the setting](command:workbench.action.openSettings?${setting})` +
      (server
        ? `. Until then Flowcert uses ${server.place}.`
        : " or [install a server](command:flowcert.installServer).");
    const location = vscode.ProgressLocation.Notification;
    const options = { location, title: "flowcert.serverPath", cancellable: true };
    void vscode.window.withProgress(options, (progress, token) => {
      progress.report({ message, increment: 100 });
      return new Promise<void>((dismiss) => {
        this.dismissNotice = dismiss;
        token.onCancellationRequested(() => dismiss());
      });
    });
  }

  private async offerInstall({ tried }: Search): Promise<void> {
    const places = new Set(tried.map((line) => line.slice(0, line.indexOf(":"))));
    const choice = await vscode.window.showWarningMessage(
      `Flowcert found no server in ${new Intl.ListFormat("en").format(places)}. ` +
        "Install it in a private environment? That downloads its Python libraries.",
      "Install",
      "Set Path",
      "Show Logs",
    );
    if (choice === "Install") await this.install();
    if (choice === "Show Logs") this.log.show();
    if (choice === "Set Path") {
      await vscode.commands.executeCommand("workbench.action.openSettings", "flowcert.serverPath");
    }
  }
}
