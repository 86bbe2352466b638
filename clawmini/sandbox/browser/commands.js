// What `clawmini-lite rendered-fetch` and `clawmini-lite browser` become. It runs in the agent's sandbox, on the Node
// that comes with Playwright. Its argument is the order that service/running/browsing.py has written.
//
// A fetch starts a browser and ends it. A driven browser is held by a copy of this program, which takes one order on
// each connection to its socket, and which dies with the turn as all of the agent's processes do.
"use strict";
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const path = require("node:path");
const { text } = require("node:stream/consumers");

const order = JSON.parse(process.argv[2]);
const NONE_OPEN = "No browser is open. Start with: clawmini-lite browser open URL";

// Without a sandbox, the turn's own folder can be written, and goes with the turn. In one, /tmp does.
function scratchFolder() {
  const turns = process.env.CLAW_MESSAGE_FILE ? [path.dirname(process.env.CLAW_MESSAGE_FILE)] : [];
  for (const folder of [...turns.map((turn) => `${turn}/b`), `${os.tmpdir()}/clawmini-${order.turnKey}`]) {
    try {
      fs.mkdirSync(folder, { mode: 0o700, recursive: true });
      if (fs.lstatSync(folder).uid === process.getuid()) return folder;
    } catch {}
  }
  throw new Error("The browser needs a temporary folder, and cannot write one here.");
}

// Playwright kills its browser when this process exits, also one that no longer answers.
function newTab(scratch) {
  const home = fs.mkdtempSync(`${scratch}/`);
  process.env.TMPDIR = home;
  const { Tab } = require("./clawmini-tab.js");
  const tab = new Tab(order, home);
  tab.onceStarted = () => process.on("exit", () => fs.rmSync(home, { recursive: true, force: true, maxRetries: 3 }));
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));
  return tab;
}

async function inTime(tab, given) {
  let timer;
  const late = new Promise((resolve) => {
    const error = `The page gave no answer within ${given.timeout} s, so the browser was ended.`;
    timer = setTimeout(resolve, given.timeout * 1000, { error, isLast: true });
  });
  return Promise.race([tab.carryOut(given), late]).finally(() => clearTimeout(timer));
}

async function hold(scratch) {
  const tab = newTab(scratch);
  const idle = setTimeout(() => process.exit(), order.limits.idleSeconds * 1000);
  let queue = Promise.resolve();
  const server = net.createServer({ allowHalfOpen: true }, (connection) => {
    connection.on("error", () => {});
    let received = "";
    connection.setEncoding("utf8").on("data", (piece) => (received += piece));
    connection.on("end", () => {
      queue = queue.then(async () => {
        idle.refresh();
        const given = JSON.parse(received);
        const answer = given.action === "close" ? { output: "Closed.", isLast: true } : await inTime(tab, given);
        if (!answer.isLast) return void connection.end(JSON.stringify(answer));
        server.close();
        // The connection ends with this process, so the command returns only once the browser is killed.
        await new Promise(() => connection.write(JSON.stringify(answer), () => process.exit()));
      });
    });
  });
  server.listen(`${scratch}/socket`, () => process.stdout.write("ready"));
}

async function connect(scratch) {
  const connection = net.connect(`${scratch}/socket`);
  return once(connection, "connect").then(
    () => connection,
    () => null,
  );
}

async function startHolder(scratch) {
  fs.rmSync(`${scratch}/socket`, { force: true });
  const options = { detached: true, stdio: ["ignore", "pipe", "ignore"] };
  const holder = spawn(process.execPath, [__filename, process.argv[2], "hold"], options);
  await Promise.race([once(holder.stdout, "data"), once(holder, "exit")]);
  return connect(scratch);
}

async function drive(scratch) {
  const connection = (await connect(scratch)) ?? (order.action === "open" ? await startHolder(scratch) : null);
  if (!connection && order.action === "open") return { error: "The browser cannot listen on a socket here." };
  if (!connection) return order.action === "close" ? { output: "No browser was open." } : { error: NONE_OPEN };
  connection.end(JSON.stringify(order));
  return text(connection)
    .then(JSON.parse)
    .catch(() => ({ error: "The browser has ended. Open the page again." }));
}

function finish({ output, error }) {
  process.stdout.on("error", () => process.exit(1));
  process.stdout.write(output ? `${output}\n` : "", () => {
    process.stderr.write(error ? `Error: ${error}\n` : "", () => process.exit(error ? 1 : 0));
  });
}

async function main() {
  const scratch = scratchFolder();
  if (process.argv[3] === "hold") return hold(scratch);
  finish(await (order.action === "fetch" ? inTime(newTab(scratch), order) : drive(scratch)));
}

main().catch((error) => finish({ error: error.message }));
