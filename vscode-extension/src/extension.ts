import * as vscode from "vscode";
import { BUNDLED, bundledCertifiers, newCertifier, openExample } from "./files";
import { pythonEnvironments } from "./programs";
import { Server } from "./server";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Flowcert", { log: true });
  const server = (running = new Server(context, log));
  const start = async () => {
    await server.restart();
    if (!vscode.workspace.isTrusted) return;
    const environments = await pythonEnvironments();
    const listener = environments?.onDidChangeActiveEnvironmentPath(() => server.restart());
    if (listener) context.subscriptions.push(listener);
  };
  const commands = {
    "flowcert.newCertifier": newCertifier,
    "flowcert.openExample": async () => (await server.ensureRunning()) && openExample(),
    "flowcert.installServer": () => server.install(),
    "flowcert.restart": () => server.restart(),
    "flowcert.copy": async (text: string) => {
      await vscode.env.clipboard.writeText(text);
      vscode.window.setStatusBarMessage("Copied", 3000);
    },
    "flowcert.showLogs": () => log.show(),
  };
  context.subscriptions.push(
    log,
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(name, run)),
    vscode.workspace.registerTextDocumentContentProvider(BUNDLED, bundledCertifiers),
    vscode.workspace.onDidGrantWorkspaceTrust(start),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("flowcert.serverPath")) void server.restart();
    }),
  );
  void start();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
