// The baseline: Probot, committing a short record of each delivery before it answers.
import { createServer } from "node:http";
import Database from "better-sqlite3";
import { Probot, createNodeMiddleware } from "probot";

const { DATABASE, FORGE_URL, PRIVATE_KEY, WEBHOOK_SECRET } = process.env;
const database = new Database(DATABASE);
database.pragma("journal_mode = WAL");
database.pragma("synchronous = FULL");
database.exec("CREATE TABLE deliveries (id TEXT PRIMARY KEY, event TEXT, action TEXT, repository TEXT)");
const insert = database.prepare("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?)");

const probot = new Probot({
  appId: 1,
  baseUrl: FORGE_URL,
  privateKey: PRIVATE_KEY,
  secret: WEBHOOK_SECRET,
  logLevel: "error",
});
const app = (events) =>
  events.onAny(({ id, name, payload }) => {
    insert.run(id, name, payload.action ?? null, payload.repository.full_name);
  });
const middleware = await createNodeMiddleware(app, { probot, webhooksPath: "/webhooks/github" });
const server = createServer(middleware).listen(0, "127.0.0.1", () => console.log(server.address().port));
