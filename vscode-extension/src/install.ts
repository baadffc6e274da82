/** A private Python environment, filled from the wheel that the extension carries. */

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import { cause, execute, inEnvironment, onPath, selectedPython } from "./programs";

const PYTHONS = ["python3", "python", "py", "python3.14", "python3.13", "python3.12", "python3.11"];
const RECENT_ENOUGH = "import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 11))";

async function findPython(log: vscode.LogOutputChannel): Promise<string> {
  const selected = await selectedPython();
  for (const python of [...(selected ? [selected.python] : []), ...PYTHONS.flatMap(onPath)]) {
    try {
      await execute(python, ["-I", "-c", RECENT_ENOUGH], { timeout: 60_000 });
      return python;
    } catch {
      log.info(`${python} is older than 3.11, or cannot make an environment with pip.`);
    }
  }
  throw new Error("it needs Python 3.11 or later, with venv. Install that and try again");
}

export class PrivateEnvironment {
  /** Each install has a folder of its own in here, since an environment cannot be moved. */
  private readonly home: string;
  private readonly wheel: string;
  /** Written last and named after the wheel, so half an install or an old one is never used. */
  private readonly receipt: string;

  constructor(
    context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    const bundle = context.asAbsolutePath("dist");
    this.wheel = path.join(bundle, readdirSync(bundle).find((name) => name.endsWith(".whl")) ?? "");
    this.home = context.globalStorageUri.fsPath;
    const digest = createHash("sha256").update(readFileSync(this.wheel)).digest("hex");
    this.receipt = `installed-${digest.slice(0, 16)}`;
  }

  /** The newest environment that is whole and holds this extension's wheel. */
  get folder(): string | undefined {
    const written = (folder: string) =>
      statSync(path.join(folder, this.receipt), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return this.folders()
      .filter(written)
      .sort((a, b) => written(b) - written(a))[0];
  }

  private folders(): string[] {
    const names = existsSync(this.home) ? readdirSync(this.home) : [];
    return names.filter((name) => name.startsWith("env")).map((name) => path.join(this.home, name));
  }

  /** Delete the environments that a newer one has replaced. No server may be running in them. */
  async tidy(): Promise<void> {
    const kept = this.folder;
    for (const each of this.folders()) if (kept && each !== kept) await this.remove(each);
  }

  private async remove(folder: string): Promise<void> {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch((error: unknown) =>
      this.log.warn(`${folder} is left: ${cause(error)}`),
    );
  }

  /** Install with a progress bar, and say so if that fails. What was there still works then. */
  async install(): Promise<boolean> {
    const location = vscode.ProgressLocation.Notification;
    const options = { location, title: "Installing Flowcert", cancellable: true };
    return vscode.window.withProgress(options, async (progress, token) => {
      const abort = new AbortController();
      token.onCancellationRequested(() => abort.abort());
      try {
        await this.fill((message) => progress.report({ message }), abort.signal);
        return true;
      } catch (error) {
        if (token.isCancellationRequested) return false;
        this.log.error(String(error));
        void vscode.window
          .showErrorMessage(`Flowcert was not installed: ${cause(error)}.`, "Show Logs")
          .then((choice) => choice && this.log.show());
        return false;
      }
    });
  }

  private async fill(report: (message: string) => void, signal: AbortSignal): Promise<void> {
    const run = async (program: string, ...parameters: string[]) => {
      this.log.info([program, ...parameters].join(" "));
      const running = execute(program, parameters, { signal, maxBuffer: 2 ** 26 });
      running.child.stdout?.on("data", (text: string) => {
        this.log.info(text.trimEnd());
        const step = /^(Collecting [\w-]+|Installing collected packages)/m.exec(text);
        if (step) report(step[0]);
      });
      await running;
    };
    const python = await findPython(this.log);
    report("Making a Python environment");
    await mkdir(this.home, { recursive: true });
    const folder = await mkdtemp(path.join(this.home, "env"));
    // Python compiles the few modules that are used when it first imports them.
    const pip = ["-I", "-m", "pip", "install", "--no-input", "--no-compile", "--only-binary=:all:"];
    try {
      await run(python, "-I", "-m", "venv", folder);
      await run(inEnvironment(folder, "python"), ...pip, this.wheel);
      await run(inEnvironment(folder, "flowcert"), "--version");
      await writeFile(path.join(folder, this.receipt), "");
    } catch (error) {
      await this.remove(folder);
      throw error;
    }
  }
}
