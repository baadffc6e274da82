/** A real VS Code (code-server in Chromium) with the .vsix installed, in a folder of its own. */

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import * as fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Browser,
  chromium,
  type FrameLocator,
  type Locator,
  type Page,
} from "playwright-core";

const EXTENSION = path.resolve(__dirname, "..");
const PROJECT = path.dirname(EXTENSION);
const TOOLS = path.join(PROJECT, ".tools", "code-server", "bin");
const PATIENCE = 120_000;
const SOON = 5000;
const WINDOW = { width: 1400, height: 900 };

const SETTINGS = {
  "breadcrumbs.enabled": false,
  "chat.disableAIFeatures": true,
  "editor.autoClosingBrackets": "never",
  "editor.autoSurround": "never",
  "editor.fontFamily": "DejaVu Sans Mono, monospace",
  "editor.fontSize": 13,
  "editor.lightbulb.enabled": "off",
  "editor.minimap.enabled": false,
  "editor.quickSuggestions": { other: "off" },
  "editor.scrollBeyondLastLine": false,
  "editor.stickyScroll.enabled": false,
  "editor.suggestOnTriggerCharacters": false,
  "extensions.autoCheckUpdates": false,
  "extensions.autoUpdate": false,
  "files.autoSave": "off",
  "git.enabled": false,
  "json.schemaDownload.enable": false,
  "remote.autoForwardPorts": false,
  "security.workspace.trust.startupPrompt": "never",
  "telemetry.telemetryLevel": "off",
  "update.mode": "none",
  "workbench.enableExperiments": false,
  "workbench.hover.delay": 3_600_000,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
};

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + PATIENCE;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await sleep(100);
  }
}

/** Whether something shows soon. If it does not, the caller tries again. */
export function appears(locator: Locator): Promise<boolean> {
  return succeeds(locator.waitFor({ timeout: SOON }));
}

function succeeds(attempt: Promise<unknown>): Promise<boolean> {
  return attempt.then(
    () => true,
    () => false,
  );
}

function searchPath(): string[] {
  return (process.env.PATH ?? "").split(path.delimiter);
}

export class Workbench {
  page!: Page;
  readonly root = fs.mkdtempSync(path.join(tmpdir(), "flowcert-"));
  readonly folder = path.join(this.root, "my cértifiers");
  private browser: Browser | undefined;
  private server: ChildProcess | undefined;

  /** Open a copy of the example, not yet trusted, on a machine that has no Flowcert. */
  async open(file: string): Promise<void> {
    fs.cpSync(path.join(PROJECT, "examples"), this.folder, { recursive: true });
    const python = path.join(PROJECT, ".venv", "bin", "python");
    execFileSync(python, ["-m", "tests.server.problems", this.folder], { cwd: PROJECT });
    const address = await this.startCodeServer();
    const executablePath = searchPath()
      .map((folder) => path.join(folder, "chromium"))
      .find((each) => fs.existsSync(each));
    this.browser = await chromium.launch({
      executablePath,
      chromiumSandbox: process.getuid?.() !== 0, // Chromium's sandbox refuses to run as root.
      args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    this.page = await this.browser.newPage({ viewport: WINDOW });
    this.page.setDefaultTimeout(PATIENCE);
    const opened = encodeURI(`vscode-remote://${address}${path.join(this.folder, file)}`);
    const payload = encodeURIComponent(JSON.stringify([["openFile", opened]]));
    const query = `folder=${encodeURIComponent(this.folder)}&payload=${payload}`;
    await this.page.goto(`http://${address}/?${query}`);
  }

  private async startCodeServer(): Promise<string> {
    const inRoot = (...parts: string[]) => path.join(this.root, ...parts);
    fs.mkdirSync(inRoot("data", "User"), { recursive: true });
    fs.writeFileSync(inRoot("data", "User", "settings.json"), JSON.stringify(SETTINGS));
    fs.writeFileSync(inRoot("config.yaml"), "auth: none\ncert: false\n");
    const python = path.dirname(fs.realpathSync(path.join(PROJECT, ".venv", "bin", "python")));
    const folders = [TOOLS, python, ...searchPath()];
    const env = {
      // Where pip finds its own settings and downloads.
      XDG_CONFIG_HOME: path.join(homedir(), ".config"),
      PIP_CACHE_DIR: path.join(homedir(), ".cache", "pip"),
      ...process.env,
      PATH: folders.filter((each) => !fs.existsSync(path.join(each, "flowcert-lsp"))).join(":"),
      HOME: this.root,
      FLOWCERT_CACHE: inRoot("cache"),
      EXTENSIONS_GALLERY: "{}",
      VSCODE_CLI: "1", // Keep this PATH, and not that of a login shell.
    };
    const program = path.join(TOOLS, "code-server");
    const places = [
      `--config=${inRoot("config.yaml")}`,
      `--user-data-dir=${inRoot("data")}`,
      `--extensions-dir=${inRoot("extensions")}`,
    ];
    fs.copyFileSync(path.join(EXTENSION, "flowcert.vsix"), inRoot("flowcert.vsix"));
    execFileSync(program, [...places, "--install-extension", inRoot("flowcert.vsix")], { env });
    const unwanted = ["telemetry", "update-check", "proxy", "getting-started-override"];
    const server = spawn(
      program,
      [...places, "--bind-addr=127.0.0.1:0", ...unwanted.map((each) => `--disable-${each}`)],
      { env, cwd: this.root, detached: true, stdio: ["ignore", "pipe", "ignore"] },
    );
    this.server = server;
    process.once("exit", () => this.stopCodeServer());
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));
    for await (const line of createInterface(server.stdout)) {
      const address = /listening on http:\/\/([\d.:]+)/.exec(line)?.[1];
      if (address) return address;
    }
    throw new Error("code-server ended before it listened.");
  }

  private stopCodeServer(): void {
    if (this.server?.pid && this.server.exitCode === null) process.kill(-this.server.pid);
    this.server = undefined;
  }

  /** The live processes that this workbench has started, with `part` in their command line. */
  processes(part = ""): number[] {
    const read = (pid: string) => {
      try {
        return fs.readFileSync(`/proc/${pid}/cmdline`, "utf8");
      } catch {
        return ""; // It has just ended.
      }
    };
    const pids = fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name));
    const matches = (line: string) => line.includes(this.root) && line.includes(part);
    return pids.filter((pid) => matches(read(pid))).map(Number);
  }

  async close(): Promise<void> {
    await this.browser?.close();
    this.stopCodeServer();
    await until("no process is left", () => this.processes().length === 0);
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }

  get panel(): FrameLocator {
    return this.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  }

  lens(title: string) {
    return this.page.locator(".codelens-decoration a").filter({ hasText: title, visible: true });
  }

  /** From the list of notifications, since a toast goes away by itself. */
  async notification(text: string): Promise<Locator> {
    await this.command("Notifications: Show Notifications");
    const item = this.page.locator(".notifications-center .notification-list-item", {
      hasText: text,
    });
    await item.waitFor();
    return item;
  }

  line(text: string) {
    return this.page.locator(".view-line").filter({ hasText: text });
  }

  /** The states that the gutter shows, from the top. */
  gutter(): Promise<string[]> {
    return this.page
      .locator(".glyph-margin-widgets > div")
      .evaluateAll((icons) =>
        icons
          .sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top)
          .flatMap(
            (icon) => /gutter(?:\/|%2F)(\w+)/.exec(getComputedStyle(icon).background)?.[1] ?? [],
          ),
      );
  }

  command(title: string): Promise<void> {
    return this.pick(`>${title}`, title);
  }

  /** The palette closes if an editor takes the focus, as one does when its neighbour has closed. */
  private async pick(typed: string, label: string): Promise<void> {
    const row = this.page.locator(".quick-input-list-row").filter({ hasText: label }).first();
    await until(`the palette offers ${label}`, async () => {
      await this.page.keyboard.press("F1");
      const input = this.page.locator(".quick-input-box input");
      return (await succeeds(input.fill(typed, { timeout: SOON }))) && appears(row);
    });
    await row.click();
  }

  async choose(label: string): Promise<void> {
    await this.page.locator(".quick-input-list-row").filter({ hasText: label }).first().click();
  }

  /** Replace text in the editor as a user would: find it, and type over it. */
  async replace(old: string, text: string): Promise<void> {
    await this.command("View: Focus First Editor Group");
    await this.page.locator(".monaco-editor.focused").waitFor();
    await this.page.keyboard.press("Control+F");
    await this.page.getByRole("textbox", { name: "Find", exact: true }).fill(old);
    await this.page.locator(".find-widget .matchesCount", { hasText: "1 of 1" }).waitFor();
    await this.page.keyboard.press("Enter");
    await this.page.locator(".find-widget").getByRole("button", { name: "Close" }).click();
    await this.page.locator(".monaco-editor.focused").waitFor();
    await this.page.keyboard.insertText(text);
    await this.line(text).first().waitFor();
  }

  write(name: string, text: string): void {
    fs.mkdirSync(path.dirname(path.join(this.folder, name)), { recursive: true });
    fs.writeFileSync(path.join(this.folder, name), text);
  }

  read(name: string): string {
    return fs.readFileSync(path.join(this.folder, name), "utf8");
  }

  tab(name: string): Locator {
    return this.page.locator(".tab").filter({ hasText: name });
  }

  /** Show a file of the folder in the first group. */
  async show(name: string): Promise<void> {
    await this.command("View: Focus First Editor Group");
    await this.pick(path.join(this.folder, name), name);
    await this.tab(name).and(this.page.locator(".active")).waitFor();
  }

  /** In both themes, and with a panel about as wide as a phone. */
  async screenshots(name: string, inNarrow?: () => Promise<void>): Promise<void> {
    await this.screenshot(`${name}-light`);
    await this.theme("dark");
    await this.screenshot(`${name}-dark`);
    await this.page.setViewportSize({ ...WINDOW, width: 800 });
    await until("the panel is narrow", () =>
      this.panel.locator("body").evaluate(() => window.innerWidth < 400),
    );
    await this.screenshot(`${name}-narrow`);
    const body = this.panel.locator("html");
    if (await body.evaluate((page) => page.scrollWidth > page.clientWidth)) {
      throw new Error("The narrow panel scrolls sideways.");
    }
    await inNarrow?.();
    await this.page.setViewportSize(WINDOW);
    await this.theme("light");
  }

  async theme(name: "light" | "dark"): Promise<void> {
    await this.command("Preferences: Toggle between Light/Dark Themes");
    await this.page.locator(`.monaco-workbench.${name === "dark" ? "vs-dark" : "vs"}`).waitFor();
  }

  async screenshot(name: string): Promise<void> {
    const file = path.join(EXTENSION, "build", `${name}.png`);
    await this.page.screenshot({ path: file, animations: "disabled" });
  }
}
