// Asks Jest, Vitest, Mocha and AVA for a report. Every Node.js process loads this through NODE_OPTIONS.
const fs = require("fs");
const threads = require("worker_threads");
const { describe, line } = require("./lines.cjs");

const { appendFileSync, existsSync, unlinkSync } = fs; // Tests replace them.
const folder = process.env.MERGEWRIGHT_REPORTS;
const report = `${folder}/node-${process.pid}-${threads.threadId}-${Date.now()}`;
const add = (...fields) => appendFileSync(`${report}.tsv`, line(...fields));
const given = (option) => process.argv.some((word) => option.test(word));

function begin() {
  delete process.env.MERGEWRIGHT_REPORTS;
  appendFileSync(`${report}.tsv`, "");
}

// Wraps code that reads a runner's objects. If a version has other ones, the run goes on and gives no report.
let hasFailed = false;
const guarded = (work) => (...values) => {
  try {
    if (!hasFailed) work(...values);
  } catch {
    hasFailed = true;
    if (existsSync(`${report}.tsv`)) unlinkSync(`${report}.tsv`);
  }
};

// Jest and Vitest write the same JSON.
function askForJson(...options) {
  delete process.env.MERGEWRIGHT_REPORTS;
  const bail = process.argv.findIndex((word) => /^(--bail|-b)(=|$)/.test(word));
  if (bail > 0) process.argv.splice(bail, /^\d+$/.test(process.argv[bail + 1]) ? 2 : 1);
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
  process.on("exit", guarded(() => {
    if (!fs.existsSync(`${report}.out`)) return;
    const files = JSON.parse(fs.readFileSync(`${report}.out`, "utf8")).testResults;
    fs.unlinkSync(`${report}.out`);
    begin();
    for (const { name, status, assertionResults: tests } of files) {
      for (const test of tests) {
        const outcome = ["passed", "failed"].includes(test.status) ? test.status : "skipped";
        add(outcome, name, [...test.ancestorTitles, test.title].filter(Boolean).join(" > "), test.failureMessages?.[0]);
      }
      if (status === "failed" && !tests.some((test) => test.status === "failed")) add("not_loaded", name, "");
    }
  }));
}

function jest() {
  if (!given(/^--(json|output-?file|listTests|showConfig|version|help)/i)) askForJson("--bail=0", "--json", `--outputFile=${report}.out`);
}

function vitest() {
  if (given(/^(list|bench|init)$|^--(outputFile(=|$|\.json)|reporter=json|version|help)|^json$/)) return;
  // A reporter among the arguments replaces those of the settings, whose files a later step may need.
  const settings = fs.readdirSync(".").filter((name) => /^vite(st)?\.(.*\.)?config\./.test(name));
  const forTerminal = /\breporters: *(["'](default|verbose|dot|basic)["']|\[(\s*["'](default|verbose|dot|basic)["'],?)+\s*\])/g;
  const text = settings.map((name) => fs.readFileSync(name, "utf8").replace(forTerminal, "")).join("");
  if (/\boutputFile\b/.test(text)) return;
  const writesFiles = /\breporters\b/.test(text);
  const readable = given(/^--reporter/) ? [] : ["--reporter=default"];
  const noBail = /\bbail\b/.test(text) ? ["--bail=0"] : []; // Old versions refuse the option.
  if (!readable.length || !writesFiles) askForJson(...noBail, ...readable, "--reporter=json", `--outputFile.json=${report}.out`);
}

// Listens to Mocha's runner, beside whatever reporter it has.
function mocha() {
  const { prototype } = require("events");
  const { emit } = prototype;
  const titles = (each) => (each.parent ? [...titles(each.parent), each.title] : []); // Old versions lack titlePath().
  const goOn = (suite) => suite.bail(false).suites.forEach(goOn);
  const listen = guarded((runner) => {
    begin();
    goOn(runner.suite);
    for (const [name, outcome] of Object.entries({ pass: "passed", fail: "failed", pending: "skipped" })) {
      runner.on(name, guarded((test, error) => add(outcome, test.file ?? test.parent?.file, titles(test).join(" > "), describe(error))));
    }
  });
  prototype.emit = function (event) {
    if (event === "start" && this.suite?.root) {
      prototype.emit = emit;
      listen(this);
    }
    return emit.apply(this, arguments);
  };
}

// Listens to what the worker of one test file tells AVA.
function ava(channel, method, options) {
  const send = channel[method];
  begin();
  const record = guarded((message) => {
    const file = options.file?.replace(/^file:\/\//, "");
    const { type, title, skip, todo, err, knownFailing } = message?.ava ?? {};
    if (type === "test-passed") add(knownFailing ? "skipped" : "passed", file, title);
    if (type === "test-failed" || type === "hook-failed") add("failed", file, title, describe(err?.originalError?.cause ?? err?.originalError ?? err));
    if (type === "selected-test" && (skip || todo)) add("skipped", file, title);
    if (["uncaught-exception", "unhandled-rejection", "internal-error"].includes(type)) add("not_loaded", file, "");
  });
  channel[method] = function (message) {
    record(message);
    return send.apply(this, arguments);
  };
}

// A worker that is a process gets its options as a message. A listener for it would keep the process alive.
function avaInProcess() {
  const { emit } = process;
  const options = {};
  ava(process, "send", options);
  process.emit = function (event, message) {
    if (event === "message" && message?.ava?.type === "options") options.file = message.ava.options.file;
    return emit.apply(this, arguments);
  };
}

const options = threads.workerData?.options;
if (folder && options?.projectDir && options.file) {
  ava(threads.parentPort, "postMessage", options);
} else if (folder && threads.isMainThread && fs.existsSync(process.argv[1] ?? "")) {
  const program = fs.realpathSync(process.argv[1]).split("/node_modules/").pop();
  if (/^jest(-cli)?\/bin\//.test(program)) jest();
  if (/^vitest\/vitest\.mjs$/.test(program)) vitest();
  if (/^mocha\/(bin|lib\/cli)\//.test(program)) mocha();
  if (/^ava\/lib\/worker\//.test(program) && process.send) avaInProcess();
}
