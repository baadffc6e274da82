/** One user's first session, in order. Screenshots are left in build/. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { after, before, test } from "node:test";
import { appears, until, Workbench } from "./workbench";

const code = new Workbench();
const outOfDate = () => code.panel.getByText("Out of date");
let failed = false;

function step(name: string, body: () => Promise<void>): void {
  void test(name, async (context) => {
    if (failed) {
      context.skip("an earlier step failed");
      return;
    }
    try {
      await body();
    } catch (error) {
      failed = true;
      await code.screenshot("failure");
      throw error;
    }
  });
}

function gutterShows(...states: string[]): Promise<void> {
  const expected = states.join();
  return until(
    `the gutter shows ${expected}`,
    async () => (await code.gutter()).join() === expected,
  );
}

function verdict(text: string): Promise<void> {
  return code.panel.getByRole("heading", { name: text, level: 1 }).waitFor();
}

/** After an edit, click the first lens until the panel names `file`, as the lens can lag. */
function run(file: string): Promise<void> {
  const subject = code.panel.locator("main:not(.faded) header .note");
  return until(`the panel names ${file}`, async () => {
    await code.panel.getByRole("button", { name: "Cancel" }).waitFor({ state: "hidden" });
    await code.lens("Run certifier").first().click();
    return (await subject.innerText({ timeout: 20_000 }).catch(() => "")).includes(file);
  });
}

async function press(button: string, file: string): Promise<void> {
  await code.panel.getByRole("button", { name: button }).click();
  const input = code.page.locator(".quick-input-box input");
  await until("a path is suggested", async () => (await input.inputValue()).endsWith(file));
  await code.page.locator(".quick-input-widget").getByRole("button", { name: "OK" }).click();
}

/** The hover of the refuted expression, which a refresh of the editor can close again. */
async function showCounterexample(): Promise<void> {
  const plot = code.page.locator(".monaco-hover img[src^='data:image/svg']");
  await until("the hover has its plot", async () => {
    await code.page.mouse.move(0, 400);
    const onSpace = { x: 35, y: 8 }; // A name would add its type to the hover.
    await code.page.locator(".squiggly-error").first().hover({ force: true, position: onSpace });
    return appears(plot);
  });
  const hover = code.page.locator(".monaco-hover").filter({ has: code.page.locator("img") });
  assert.match(await hover.innerText(), /is unsound.*prev\[l\]\s=\s-?\d/s);
  const values = hover.locator("td td code");
  assert.ok(await values.evaluateAll((all) => all.every((e) => e.getClientRects().length === 1)));
  await until("the plot is drawn", () =>
    plot.evaluate((image: HTMLImageElement) => image.naturalWidth > 0),
  );
  await until("the whole plot is in view", async () => {
    const [inner, outer] = [await plot.boundingBox(), await hover.boundingBox()];
    return !!inner && !!outer && inner.y + inner.height <= outer.y + outer.height;
  });
}

async function restart(): Promise<void> {
  const [old] = code.processes("flowcert-lsp");
  assert.ok(old);
  await code.command("Flowcert: Restart the Server");
  await until("the old server has ended", () => !code.processes().includes(old));
  await gutterShows("proved", "proved");
  await until("there is one server", () => code.processes("flowcert-lsp").length === 1);
}

before(() => code.open("certifier.cf"));
after(() => code.close());

step("an untrusted workspace gets highlighting and runs nothing", async () => {
  const tokens = code.line("func least").locator("span[class^=mtk]");
  await until("a line has several colours", async () => {
    return (
      new Set(await tokens.evaluateAll((all) => all.map((each) => each.classList.value))).size > 3
    );
  });
  await code.command("Flowcert: Open the Example");
  await code.notification("Trust this workspace");
  assert.equal(await code.page.getByRole("button", { name: "Install", exact: true }).count(), 0);
  assert.deepEqual(code.processes("flowcert-lsp"), []);
  await code.command("Notifications: Clear All Notifications");
  await code.page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
  await code.page
    .getByRole("button", { name: /^Trust(,|$)/ })
    .first()
    .click();
  await code.page.getByText("You trust this folder").waitFor();
  await code.page.getByRole("button", { name: /^Close Modal Editor/ }).click();
});

step("with no server, it says where it looked and installs its own", async () => {
  const offer = await code.notification("found no server");
  assert.match(await offer.innerText(), /serverPath.*Python environment.*\.venv.*PATH/s);
  await offer.getByRole("button", { name: "Install" }).click();
  await code.lens("Run certifier").first().waitFor({ timeout: 200_000 });
  await gutterShows("proved", "proved");
  await code.command("Notifications: Clear All Notifications");
  await code.command("View: Close Primary Side Bar");
});

step("the first lens certifies the network", async () => {
  await code.lens("Run certifier").first().click();
  await verdict("Holds");
  for (const name of ["Margins", "Output bounds", "Width by layer"]) {
    await code.panel.getByRole("heading", { name }).waitFor();
  }
  assert.equal(await code.panel.locator(".bar.good").count(), 9);
  await code.screenshots("holds", async () => {
    const name = code.panel.locator(".label", { hasText: "1 Affine" }).last();
    assert.ok(await name.evaluate((label) => label.scrollWidth <= label.clientWidth));
    assert.ok(((await name.boundingBox())?.width ?? 0) > 40);
  });
});

step("while the user types into a proved rule, nothing says that it is proved", async () => {
  await code.replace("(x - x[l]);", "(x - x[l])");
  let typed = "";
  await until("the verdicts are withdrawn, with no pause in the typing", async () => {
    typed += " + 0";
    await code.page.keyboard.type(" + 0", { delay: 40 });
    assert.equal(await code.lens("proved").count(), 0);
    return (await code.gutter())[1] !== "proved" && (await outOfDate().isVisible());
  });
  await code.page.keyboard.type(";");
  await gutterShows("proved", "stale");
  await code.replace(`${typed};`, ";");
  await gutterShows("proved", "proved");
  await outOfDate().waitFor({ state: "hidden" });
  await code.page.keyboard.press("Control+S");
});

step("a result outlives its tab, and a file that changed meanwhile is proved anew", async () => {
  const text = code.read("certifier.cf");
  await code.show("intervals.cf");
  await code.tab("certifier.cf").click({ button: "middle" });
  await code.tab("certifier.cf").waitFor({ state: "detached" });
  await code.panel.getByRole("button", { name: "Run again" }).click();
  await code.panel.getByText("In the previous run").waitFor();
  assert.equal(await outOfDate().isVisible(), false);
  code.write("certifier.cf", text.replace("(x - x[l])", "(x + x[l])"));
  await outOfDate().waitFor();
  await code.show("certifier.cf");
  await until("the rule is refuted, and never proved before that", async () => {
    const states = (await code.line("func chord").isVisible()) ? await code.gutter() : [];
    assert.notEqual(states[1], "proved");
    return states[1] === "refuted";
  });
  await code.replace("(x + x[l])", "(x - x[l])");
  await code.page.keyboard.press("Control+S");
  await gutterShows("proved", "proved");
});

step("the panel notices a property that changes on disk", async () => {
  await outOfDate().waitFor({ state: "hidden" });
  code.write("specs/seven.vnnlib", `${code.read("specs/seven.vnnlib")}\n`);
  await code.panel.getByText("seven.vnnlib has changed on disk").waitFor();
});

step("a broken rule is stale, and refuted with a plot once saved", async () => {
  await code.replace("(x - x[l])", "(x + x[l])");
  await gutterShows("proved", "stale");
  await code.panel.getByText("Out of date").waitFor();
  assert.equal(await code.page.locator(".squiggly-error").count(), 0);
  await code.page.keyboard.press("Control+S");
  await gutterShows("proved", "refuted");
  await code.lens("Check Relu").click();
  await verdict("Refuted");
  await code.panel.locator("img.plot").waitFor();
  await code.screenshot("refuted-light");
  await code.command("View: Close Editors in Other Groups");
  await code
    .line("func chord")
    .filter({ hasText: /\);\s*prev.*=-?\d/ })
    .waitFor(); // The inline hint, after the code.
  await showCounterexample();
  await code.screenshot("counterexample-light");
  await code.theme("dark");
  await showCounterexample();
  await code.screenshot("counterexample-dark");
});

step("mending the rule proves it again", async () => {
  await code.replace("(x + x[l])", "(x - x[l])");
  await code.page.keyboard.press("Control+S");
  await gutterShows("proved", "proved");
  await code.page.locator(".squiggly-error").first().waitFor({ state: "detached" });
  await run("seven.vnnlib");
  await verdict("Holds");
  await code.panel.getByText("In the previous run").waitFor();
});

step("Run again takes the comment as it is now, and shows the witness", async () => {
  await code.replace("seven", "seven_wide");
  await code.panel.getByText("the run's comment has changed").waitFor();
  await code.panel.getByRole("button", { name: "Run again" }).click();
  await verdict("Violated");
  const witness = code.panel.locator("img.pixels");
  await until("the witness is an image of 8 by 8", () =>
    witness.evaluate((image: HTMLImageElement) => image.naturalWidth === 8),
  );
  await code.screenshot("violated-dark");
});

step("the second lens derives a precondition, which outlives a restart", async () => {
  await code.theme("light");
  await code.lens("Derive precondition").click();
  await verdict("Precondition");
  await code.panel.locator("img.plot").waitFor();
  await code.screenshot("precondition-light");
  await restart();
  await press("Export JSON", "tiny.precondition.json");
  const exported = path.join(code.folder, "tiny.precondition.json");
  await until("the export is written", () => fs.existsSync(exported));
  assert.ok("version" in JSON.parse(fs.readFileSync(exported, "utf8")));
});

step("the panel repairs a violation", async () => {
  await code.replace("digits.onnx specs/seven_wide", "../nets/tiny.onnx specs/tiny");
  await run("tiny.vnnlib");
  await press("Repair", "tiny.repaired.onnx");
  await verdict("Repaired");
  assert.ok(fs.existsSync(path.join(code.folder, "nets", "tiny.repaired.onnx")));
  await code.screenshot("repaired-light");
  await code.panel.getByRole("button", { name: "Certify the new model" }).click();
  await verdict("Holds");
});

step("Cancel ends the process that does the work", async () => {
  const [engine] = code.processes("flowcert_server.runs");
  assert.ok(engine);
  process.kill(engine, "SIGSTOP"); // So that the run is certain to be under way.
  await code.lens("Run certifier").first().click();
  await code.panel.getByRole("button", { name: "Cancel" }).click();
  await until("the process has ended", () => !code.processes().includes(engine));
  await verdict("Cancelled");
});

step("markup in a file stays text in the panel", async () => {
  await code.replace("specs/tiny", "<img/src=x>");
  await run("<img/src=x>");
  await verdict("Cannot run");
  assert.equal(await code.panel.locator("img").count(), 0);
});

step("with no comment, the lens asks for the files and writes them down", async () => {
  await code.replace("certify:", "was:");
  await until("the lens asks for a model", async () => {
    await code.lens("Run certifier").last().click(); // For a moment it may keep its old run.
    return appears(code.page.getByText("Choose a model"));
  });
  await code.choose("nets/digits.onnx");
  await code.choose("specs/seven.vnnlib");
  await verdict("Holds");
  const offer = await code.notification("Keep this run");
  await offer.getByRole("button", { name: "Write it" }).click();
  await code.line("certify: nets/digits.onnx specs/seven.vnnlib").waitFor();
  await code.lens("Run certifier").nth(1).waitFor();
  assert.equal(await outOfDate().isVisible(), false);
  await code.page.keyboard.press("Escape");
  await code.command("Notifications: Clear All Notifications");
});

step("a new certifier is proved, and restarting leaves one server", async () => {
  await code.command("Flowcert: New Certifier");
  await code.line("transformer intervals").waitFor();
  await code.command("View: Close Editors in Other Groups");
  await code.lens("Check Relu").click();
  await gutterShows("proved", "proved");
  await restart();
});

step("a cancelled install leaves the server that works", async () => {
  await code.command("Flowcert: Install the Server");
  const notice = await code.notification("Installing Flowcert");
  await until("pip is at work", () => code.processes("pip").length > 0);
  await notice.getByRole("button", { name: "Cancel" }).click();
  await until("pip has ended", () => code.processes("pip").length === 0);
  await code.command("Notifications: Clear All Notifications");
  await restart();
});

step("a wrong server path is named, until it is mended", async () => {
  code.write(".vscode/settings.json", JSON.stringify({ "flowcert.serverPath": "no/such" }));
  const notice = await code.notification("no/such does not exist");
  code.write(".vscode/settings.json", "{}");
  await notice.waitFor({ state: "detached" });
  await code.page.keyboard.press("Escape");
  await gutterShows("proved", "proved");
});

step("the walkthrough stays beside the example, which opens again once edited", async () => {
  const certifier = path.join(code.root, "demo", "certifier.cf");
  const openExample = async () => {
    await code.page.locator(".step-title", { hasText: "Open the example" }).click();
    await code.page.locator(".monaco-button", { hasText: "Open the example" }).click();
    await code.page.getByText("A folder for the example").waitFor();
    await code.page.locator(".quick-input-box input").fill("~/demo");
    await code.page.locator(".quick-input-box input").press("Enter");
    await code.line("transformer deeppoly").waitFor();
  };
  await code.command("View: Revert and Close Editor");
  await code.show("certifier.cf");
  await code.page.keyboard.press("Control+S");
  await code.command("Welcome: Open Walkthrough");
  await code.choose("Get started with Flowcert");
  await openExample();
  await gutterShows("proved", "proved");
  await code.tab("certifier.cf").last().click({ button: "middle" });
  fs.writeFileSync(certifier, `// Mine.\n${fs.readFileSync(certifier, "utf8")}`);
  await openExample();
  await code.line("// Mine.").waitFor();
  await code.tab("certifier.cf").last().click({ button: "middle" });
  await code.command("Notifications: Clear All Notifications");
});

const ENDS = `import deeppoly;
operator Cube(x) = x * x * x;
func ends(Neuron x) = (Cube(x[l]), Cube(x[u]));
`;
const MINE = `import "ends.cf";

transformer mine extends deeppoly {
    Cube -> let (a, b) = ends(prev) in (a, b, a, a);
    Maxpool -> (max(prev[l]), max(prev[u]), max(prev[l]), max(prev[u]));
}

// certify: cubed.onnx cubed.vnnlib
// compare: interval deeppoly instances=list.csv single-pass
// certify: deep.onnx deep.vnnlib timeout=600
// certify: pooled.onnx pooled.vnnlib single-pass
flow(forward, n[layer], true, mine);
`;

step("deeppoly is extended with a declared operator, whose rule has a counterexample", async () => {
  code.write("ends.cf", ENDS);
  code.write("mine.cf", MINE);
  await code.show("mine.cf");
  await gutterShows("proved", "refuted", "proved"); // The inherited rules come first.
  await code.lens("Check Cube").click();
  await verdict("Refuted");
  await code.panel.locator("img.plot").waitFor();
  await code.screenshots("operator");
  await code.replace("a, a)", "a, b)");
  await code.page.keyboard.press("Control+S");
  await gutterShows("proved", "proved", "proved");
  await run("cubed.vnnlib");
  await verdict("Holds");
});

step("an unsaved edit in an imported file makes stale the rule that uses it", async () => {
  await code.line("let (a, b)").getByText("ends").click();
  await code.page.keyboard.press("F12");
  await code.line("func ends").waitFor();
  await code.replace("Cube(x[u])", "Cube(x[l])");
  await outOfDate().waitFor();
  await code.show("mine.cf");
  await gutterShows("proved", "stale", "proved");
  await code.screenshot("import-light");
  await code.show("ends.cf");
  await code.command("View: Revert and Close Editor");
  await code.show("mine.cf");
  await gutterShows("proved", "proved", "proved");
});

step("a bundled certifier opens read-only", async () => {
  await code.line("extends").getByText("deeppoly").click();
  await code.page.keyboard.press("F12");
  await code.line("transformer deeppoly").waitFor();
  await code.page.keyboard.type("x");
  await code.page.getByText("Cannot edit in read-only editor").first().waitFor();
  await until("its rules are proved", async () => (await code.gutter()).includes("proved"));
  await code.show("mine.cf");
  await code.command("View: Close Other Editors in Group");
});

step("a comparison has its table and its cactus plot", async () => {
  const pairs = ["nets/digits.onnx,specs/seven.vnnlib", "pooled.onnx,pooled.vnnlib"];
  const missing = code.page.locator(".squiggly-warning");
  await missing.waitFor();
  code.write("list.csv", pairs.map((each) => `${each},60\n`).join(""));
  await missing.waitFor({ state: "detached" });
  await code.lens("Compare").click();
  await verdict("Comparison");
  await code.panel.getByRole("img", { name: "Cactus plot" }).waitFor();
  await code.panel.getByRole("cell", { name: "mine.cf" }).waitFor();
  await code.screenshots("comparison");
});

step("a search shows its best margin, and says that it was cancelled", async () => {
  await code.lens("Run certifier").nth(1).click();
  await code.panel.getByText(/deep\.onnx: .*margin -\d/).waitFor();
  await code.screenshot("search-light");
  await code.panel.getByRole("button", { name: "Cancel" }).click();
  await verdict("Cancelled");
  await until("no search is left", () => code.processes("flowcert_engine").length === 0);
});

step("a loosened Maxpool rule is charged first, and a click shows a neuron", async () => {
  await code.lens("Run certifier").nth(2).click();
  await code.panel.locator("header .note", { hasText: "pooled.vnnlib" }).waitFor();
  const share = code.lens("Maxpool:").filter({ hasText: /: ([5-9]\d|100)% of/ });
  await share.waitFor();
  const losses = code.panel.locator("section", { hasText: /lost margin|margin is lost/i }).first();
  assert.match(await losses.locator(".label").first().innerText(), /Maxpool/);
  await code.screenshots("losses");
  await code.panel.locator("button.link").first().click();
  await code.panel.locator("img.plot").waitFor();
  await code.screenshots("neuron");
  await code.panel.getByRole("button", { name: "Back to the result" }).click();
  await losses.waitFor();
  await code.replace("max(prev[u]));", "max(prev[u]) + 1);");
  await share.waitFor({ state: "hidden" });
});
