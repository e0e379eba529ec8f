// Sends answers, follows the review, and says what became of each answer.

import { closePicker, openPicker, setClasses } from "./picker.js";
import { byId, say, showQuestion, showStanding, statement } from "./view.js";

const KEYS = { y: "yes", n: "no", p: "pick", "/": "pick", b: "back", s: "skip", u: "undo" };
const POLL_MS = 700;
const SLOW_MS = 1000;
// Nobody reads a question this fast. What follows a key, a click or another tab's answer so soon
// is part of a word or of a double click, or was meant for the question before.
const UNREAD_MS = 300;
// Typing is over after such a pause. It is longer where the picker closed under the typist's hands.
const PAUSE_MS = 800;
const INTERRUPTED_MS = 1500;
const SAME_SPOT_PX = 48;

let state = null;
let picking = null; // "this" or "last", while the picker is open.
let pending = null; // The action that was sent, until it is known whether it was saved.
let sending = false;
let actions = 0;
let link = ""; // What keeps the page from the review: "slow", "lost" or "taken".
let changedAt = -Infinity;
let held = null;
let armed = null; // A key's answer, while it waits to see whether more letters follow.
let typingUntil = -Infinity;
let lastClick = null;

function setLink(trouble) {
  if (trouble === link && !pending) return;
  const unsure = pending ? ` Your ${pending.noun} may not have been saved; the page will tell you.` : "";
  const texts = {
    slow: `The review isn't responding, so the page takes no answers. If it is suspended, resume it.${unsure}`,
    lost: `The review can't be reached. Start it again, and this page will go on.${unsure}`,
    taken: "Another review has this address now, so the page takes no answers. Reload it to join that " +
      "one, or start yours again and open the address that it prints.",
  };
  link = trouble;
  say("error", texts[trouble]);
  showControls();
}

function showControls() {
  if (!state) return;
  const { question } = state;
  const allowed = { yes: question, no: question, skip: question, pick: state.can_pick, undo: state.can_undo, back: state.denied };
  for (const [id, can] of Object.entries(allowed)) byId(id).disabled = !can || Boolean(link);
  byId("pick").hidden = state.mode === "propose";
  byId("back").hidden = !state.denied;
  byId("answers").hidden = byId("after").hidden = Boolean(picking);
  showStanding(state, picking);
}

function show(next) {
  const changed = next.turn !== state?.turn;
  state = next;
  if (changed) {
    setPicking(null);
    const saved = next.last ? [`Last saved in ${next.answers_file}: `, ...statement(next.last), "."] : [];
    byId("saved").replaceChildren(...(next.last ? saved : [`Each answer is saved at once in ${next.answers_file}.`]));
  }
  showControls();
  document.body.dataset.turn = next.turn;
}

function setPicking(row, key = "") {
  const wasPicking = picking;
  picking = row;
  const question = row === "last" ? state.denied : state.question;
  showQuestion(question, Boolean(row));
  showControls();
  if (row) {
    notify();
    openPicker(question.not, key, (name) => (name === undefined ? setPicking(null) : send("pick", { class: name, row })));
  } else if (wasPicking) {
    closePicker();
    document.querySelector("main").focus();
  }
}

function notify(...parts) {
  byId("notice").replaceChildren(...parts);
  byId("notice").hidden = !parts.length;
}

// Takes in a state that this tab's own action may not explain, and says what happened.
function follow(next, refusal = "") {
  const news = [refusal && `${refusal} `];
  const growth = state ? next.lines - state.lines : 0;
  const restarted = state && next.sitting !== state.sitting;
  if (restarted) news.push("The review was started again. ");
  const ours = pending && (pending.noun === "undo" ? growth < 0 : growth > 0 && next.last?.place === pending.place);
  if (pending) news.push(`Your last ${pending.noun} ${ours ? "was" : "wasn't"} saved. `);
  if (!restarted && !ours && state && next.turn !== state.turn && (growth || state.question)) {
    if (growth > 0) news.push("Another tab answered: ", ...statement(next.last), ". ");
    else news.push(growth ? "Another tab took an answer back. " : "Another tab changed an answer. ");
    changedAt = performance.now();
  }
  if (picking && next.turn !== state.turn) typingUntil = performance.now() + INTERRUPTED_MS;
  if (news.some(Boolean)) notify(...news, next.question ? "This is the current question." : "");
  pending = null;
  setLink("");
  show(next);
}

async function request(route, body) {
  const slow = setTimeout(() => setLink("slow"), SLOW_MS);
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return await (await fetch(route, body && post)).json();
  } finally {
    clearTimeout(slow);
  }
}

async function refresh(refusal) {
  const before = actions;
  const next = await request("state");
  if (state && next.review !== state.review) return setLink("taken");
  if (next.sitting !== state?.sitting) setClasses((await request("classes")).classes);
  // A reply that an answer overtook describes the question before.
  if (refusal || (!sending && before === actions)) follow(next, refusal);
}

async function send(route, fields) {
  if (sending || link) return;
  if (performance.now() - changedAt < UNREAD_MS) {
    return notify("That wasn't saved: another tab had just changed the question. This is the current one.");
  }
  const asked = fields.row === "last" ? state.denied : state.question;
  pending = { noun: route === "undo" ? "undo" : "answer", place: asked?.place };
  sending = true;
  actions += 1;
  try {
    const reply = await request(route, { turn: state.turn, ...fields });
    const late = link ? [`The review is back, and your ${pending.noun} was saved.`] : [];
    pending = null;
    if (reply.error) {
      await refresh(reply.error);
    } else {
      notify(...late);
      setLink("");
      show(reply);
    }
  } catch {
    setLink("lost");
  } finally {
    sending = false;
    actions += 1;
  }
}

function act(action, key) {
  if (byId(action).disabled || sending) return;
  if (action === "pick" || action === "back") setPicking(action === "pick" ? "this" : "last", key);
  else if (action === "undo") send("undo", {});
  else send("answer", { answer: action });
}

function disarm() {
  if (armed) armed.onfinish = null;
  armed?.cancel();
  armed = null;
}

// A key answers only if it stands alone, since the first letter of a class's name may be a key too.
// Its button is outlined during the wait.
function arm(action) {
  if (byId(action).disabled || sending) return;
  const [turn, outline] = [state.turn, "3px solid var(--blue)"];
  armed = byId(action).animate({ outline: [outline, outline] }, UNREAD_MS);
  armed.onfinish = () => {
    armed = null;
    if (turn === state.turn) act(action);
    else notify("That wasn't saved: the question had just changed. This is the current one.");
  };
}

function onKey(event, action) {
  const typing = armed || event.timeStamp < typingUntil;
  if (action && !typing) return action === "pick" || action === "back" ? act(action, event.key) : arm(action);
  const isLetter = /^\S$/u.test(event.key) || ["Dead", "Process"].includes(event.key);
  if (!isLetter && !(typing && [" ", "Enter", "Backspace"].includes(event.key))) return;
  event.preventDefault();
  disarm();
  typingUntil = event.timeStamp + PAUSE_MS;
  const hint = state?.mode === "propose" ? "" : ` To name a class, press P first${state?.denied ? ", or B for the row that had your no" : ""}.`;
  notify(`Typing answers nothing here.${hint}`);
}

async function poll() {
  await refresh().catch(() => setLink("lost"));
  setTimeout(poll, POLL_MS);
}

for (const action of new Set(Object.values(KEYS))) byId(action).addEventListener("click", () => act(action));

// The rest of a double click or tap, and the repeats of a held key, would answer questions that
// nobody saw. The browser's own count of clicks misses taps, and takes in slow, deliberate clicks.
addEventListener("click", (event) => {
  if (!event.detail) return; // It came from the keyboard.
  const last = lastClick;
  lastClick = { target: event.target, time: event.timeStamp, x: event.x, y: event.y };
  if (!last || event.timeStamp - last.time >= UNREAD_MS) return;
  if (event.target === last.target || Math.hypot(event.x - last.x, event.y - last.y) < SAME_SPOT_PX) event.stopPropagation();
}, true);
for (const type of ["keyup", "blur"]) addEventListener(type, () => (held = null));
addEventListener("keydown", (event) => {
  const repeated = event.repeat || held === event.key;
  held = event.isTrusted ? event.key : null;
  // The key's place stands in on layouts that have no Latin letters.
  const letter = /^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const plain = !(event.ctrlKey || event.metaKey || event.altKey);
  const action = plain && KEYS[letter.toLowerCase()];
  if (repeated && (event.key === "Enter" || (action && event.repeat))) {
    event.preventDefault();
    event.stopPropagation();
  } else if (picking) {
    if (event.key === "Escape" && !event.isComposing) setPicking(null);
  } else if (plain) {
    if (action) event.preventDefault();
    if (!repeated) onKey(event, action);
  }
}, true);
poll();
