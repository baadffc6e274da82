/** Where the server is looked for, in order. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { PrivateEnvironment } from "./install";
import { cause, execute, expandHome, inEnvironment, onPath, selectedPython } from "./programs";

const SERVER = "flowcert-lsp";

interface Place {
  name: string;
  files: string[];
}

export interface Search {
  server?: { command: string; place: string; version: string };
  /** Each place that had no working server, with the reason. */
  tried: string[];
}

export function configuredPath(): string {
  return vscode.workspace.getConfiguration("flowcert").get("serverPath", "").trim();
}

async function places(own: PrivateEnvironment): Promise<Place[]> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const root = folders[0] ?? homedir();
  const setting = expandHome(configuredPath()).replace("${workspaceFolder}", () => root);
  const selected = await selectedPython();
  return [
    {
      name: "the setting flowcert.serverPath",
      files: setting ? [path.resolve(root, setting)] : [],
    },
    {
      name: "the selected Python environment",
      files: selected ? [inEnvironment(selected.prefix, SERVER)] : [],
    },
    {
      name: "the workspace's .venv",
      files: folders.map((folder) => inEnvironment(path.join(folder, ".venv"), SERVER)),
    },
    { name: "PATH", files: onPath(SERVER) },
    {
      name: "Flowcert's private environment",
      files: own.folder ? [inEnvironment(own.folder, SERVER)] : [],
    },
  ];
}

export async function findServer(own: PrivateEnvironment): Promise<Search> {
  const tried: string[] = [];
  for (const { name, files } of await places(own)) {
    if (files.length === 0) tried.push(`${name}: none`);
    for (const command of files) {
      try {
        const { stdout } = await execute(command, ["--version"], { timeout: 60_000 });
        if (!stdout.startsWith("flowcert ")) throw new Error("it is another program");
        return { server: { command, place: name, version: stdout.trim() }, tried };
      } catch (error) {
        const reason = existsSync(command) ? `does not start (${cause(error)})` : "does not exist";
        tried.push(`${name}: ${command} ${reason}`);
      }
    }
  }
  return { tried };
}
