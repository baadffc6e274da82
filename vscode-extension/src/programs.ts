/** Finding and running programs on this machine. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";

const WINDOWS = process.platform === "win32";

export const execute = promisify(execFile);

function executable(name: string): string {
  return WINDOWS ? `${name}.exe` : name;
}

/** A typed path, in which `~` is the home folder as in a shell. */
export function expandHome(typed: string): string {
  return typed.trim().replace(/^~(?=$|[/\\])/, homedir);
}

export function inEnvironment(environment: string, name: string): string {
  return path.join(environment, WINDOWS ? "Scripts" : "bin", executable(name));
}

/** Relative entries of PATH are left out, since they would run a workspace's own files. */
export function onPath(name: string): string[] {
  return (process.env.PATH ?? "")
    .split(path.delimiter)
    .filter((folder) => path.isAbsolute(folder))
    .map((folder) => path.join(folder, executable(name)))
    .filter((file) => existsSync(file));
}

/** The last line that a failed program wrote, which is where Python and pip give the cause. */
export function cause(error: unknown): string {
  const { stderr, message } = error as { stderr?: string; message: string };
  return (stderr?.trim() || message).trim().split("\n").at(-1) ?? "";
}

interface PythonApi {
  environments: {
    getActiveEnvironmentPath(): { path: string };
    resolveEnvironment(
      environment: unknown,
    ): Promise<{ executable: { uri?: vscode.Uri; sysPrefix: string } } | undefined>;
    onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
  };
}

export async function pythonEnvironments(): Promise<PythonApi["environments"] | undefined> {
  try {
    const api = await vscode.extensions.getExtension<PythonApi>("ms-python.python")?.activate();
    return api?.environments;
  } catch {
    return undefined; // A Python extension that fails to start must not stop ours.
  }
}

/** The interpreter that is selected in the Python extension, if there is one. */
export async function selectedPython(): Promise<{ python: string; prefix: string } | undefined> {
  const environments = await pythonEnvironments();
  const found = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath());
  if (!found?.executable.uri) return undefined;
  return { python: found.executable.uri.fsPath, prefix: found.executable.sysPrefix };
}
