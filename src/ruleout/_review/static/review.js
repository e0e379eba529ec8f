"use strict";

// Users' text reaches the page only through textContent and append, which never parse it.

const MODES = { learn: "Teaching", audit: "Audit", propose: "Propose and ask" };
const KEYS = { y: "yes", n: "no", s: "skip", u: "undo" };
const OFFLINE = "The review can't be reached. Start it again, and this page will go on.";
const POLL_MS = 700;

let state = null;
let busy = false;
let actions = 0;

const byId = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en");

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className, dir: "auto" });
}

function say(id, text) {
  if (byId(id).textContent !== (text ?? "")) byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

function picture(field) {
  const image = Object.assign(new Image(), { src: field.image, alt: field.name });
  image.onload = () => image.classList.toggle("small", image.naturalWidth < 128);
  image.onerror = () => image.replaceWith(element("p", `${field.text} can't be shown.`, "caution"));
  return image;
}

function showRow(question) {
  const parts = [element("small", question.place)];
  const cells = element("dl");
  for (const field of question.fields) {
    if (field.image) {
      parts.push(picture(field));
    } else if (field.kind === "text") {
      parts.push(element("h2", field.name), element("p", field.text, "text"));
    } else {
      const pair = element("div");
      pair.append(element("dt", field.name), element("dd", field.text || "–"));
      cells.append(pair);
    }
  }
  if (cells.children.length) parts.push(cells);
  if (question.more_fields) parts.push(element("small", `${count(question.more_fields)} more columns`));
  byId("row").replaceChildren(...parts);
  document.querySelector("main").scrollTop = 0;
}

function showQuestion(question) {
  const names = question.classes.flatMap((name) => [" ", element("mark", name)]);
  byId("question").append(question.classes.length > 1 ? "Is it one of" : "Is it", ...names, "?");
  say("not", question.not.length ? `Already ruled out: ${question.not.join(", ")}` : "");
}

function show(next) {
  const { question, counts } = next;
  if (next.turn !== state?.turn) {
    byId("question").replaceChildren();
    say("not", "");
    if (question) {
      showRow(question);
      showQuestion(question);
    }
  }
  state = next;
  document.body.dataset.turn = next.turn;
  byId("row").hidden = !question;
  const answers = counts.yes + counts.no;
  say("mode", MODES[next.mode]);
  say("file", next.file);
  say("counts", `${count(answers)} answered: ${count(counts.yes)} yes, ${count(counts.no)} no` +
    (counts.skip ? `; ${count(counts.skip)} skipped` : ""));
  say("done", `${count(next.done)} of ${count(next.rows)} rows done`);
  Object.assign(byId("progress"), { max: next.rows, value: next.done });
  say("status", next.status);
  say("problem", next.problem);
  say("saved", `Each answer is saved at once in ${next.answers_file}.`);
  const idle = next.waiting ? "The model is being prepared…" : "No question is left.";
  say("message", question || next.problem ? "" : idle);
  for (const id of ["yes", "no", "skip"]) byId(id).disabled = !question;
  byId("undo").disabled = !next.can_undo;
}

async function act(action) {
  if (busy || byId(action).disabled) return;
  busy = true;
  actions += 1;
  try {
    const response = await fetch(action === "undo" ? "undo" : "answer", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ turn: state.turn, answer: action }),
    });
    const reply = await response.json();
    say("error", reply.error);
    show(response.ok ? reply : await (await fetch("state")).json());
  } catch {
    say("error", OFFLINE);
  } finally {
    busy = false;
    actions += 1;
  }
}

async function poll() {
  const before = actions;
  try {
    const next = await (await fetch("state")).json();
    // A reply that an answer overtook describes the question before.
    if (!busy && before === actions) {
      show(next);
      if (byId("error").textContent === OFFLINE) say("error", "");
    }
  } catch {
    say("error", OFFLINE);
  }
  setTimeout(poll, POLL_MS);
}

for (const action of Object.values(KEYS)) byId(action).addEventListener("click", () => act(action));
document.addEventListener("keydown", (event) => {
  // The key's place stands in on layouts that have no Latin letters.
  const letter = /^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const action = KEYS[letter.toLowerCase()];
  if (action && !(event.repeat || event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    act(action);
  }
});
poll();
