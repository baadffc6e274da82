/** Choosing a model or a property, and starting from a template or the example. */

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import { expandHome } from "./programs";
import type { FileQuestion } from "./protocol";

export const LANGUAGE = "constraintflow";
/** The server names a bundled certifier under this scheme, whose documents cannot be edited. */
export const BUNDLED = "flowcert-bundled";

export const bundledCertifiers: vscode.TextDocumentContentProvider = {
  provideTextDocumentContent: (uri) =>
    uri.path.endsWith(".cf") && !uri.authority
      ? readFile(uri.with({ scheme: "file" }).fsPath, "utf8")
      : undefined,
};

export async function pickFile(question: FileQuestion): Promise<string | null> {
  const { title, folder, suffixes, candidates } = question;
  if (candidates.length > 0) {
    const browse = { label: "Browse...", alwaysShow: true };
    const items = [...candidates.map((label) => ({ label })), browse];
    const chosen = await vscode.window.showQuickPick(items, { title, ignoreFocusOut: true });
    if (chosen !== browse) return chosen?.label ?? null;
  }
  const chosen = await vscode.window.showOpenDialog({
    title,
    defaultUri: folder === null ? undefined : vscode.Uri.file(folder),
    filters: { [title]: suffixes.map((suffix) => suffix.split(".").at(-1) ?? suffix) },
  });
  return chosen?.[0]?.fsPath ?? null;
}

/** Beside a page such as the walkthrough, which a file in its group would replace. */
function placement(): vscode.TextDocumentShowOptions {
  const tab = vscode.window.tabGroups.activeTabGroup.activeTab;
  const isPage = tab !== undefined && tab.input === undefined;
  return {
    preview: false,
    viewColumn: isPage ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active,
  };
}

export async function newCertifier(): Promise<void> {
  const document = await vscode.workspace.openTextDocument({ language: LANGUAGE });
  await vscode.window.showTextDocument(document, placement());
  const snippet = { langId: LANGUAGE, name: "Certifier" };
  await vscode.commands.executeCommand("editor.action.insertSnippet", snippet);
}

export async function openExample(): Promise<void> {
  const parent = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? homedir();
  const typed = await vscode.window.showInputBox({
    title: "A folder for the example",
    value: path.join(parent, "flowcert-example"),
    ignoreFocusOut: true,
  });
  if (!typed?.trim()) return;
  const folder = path.resolve(parent, expandHome(typed));
  const certifier = path.join(folder, "certifier.cf");
  if (existsSync(certifier)) {
    void vscode.window.showInformationMessage(
      "That folder has a certifier.cf, so this is it as you left it. For a fresh copy, name a new folder.",
    );
  } else if (!(await vscode.commands.executeCommand("flowcert.writeExample", folder))) {
    return;
  }
  await vscode.window.showTextDocument(vscode.Uri.file(certifier), placement());
}
