// A list of the classes that narrows as a few letters are typed.

import { byId, count, element, say } from "./view.js";

const MOST_SHOWN = 50;

let classes = [];
let ruledOut = new Set();
let matches = [];
let chosen = 0;
let opener = "";
let finish = null;

// Case, accents and the marks between words don't count.
const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_\-/.]+/g, " ").trim();

// The whole name goes first, then its start, then the starts of its words, then any part.
function rank({ name, key }, typed, wanted) {
  const words = wanted.split(" ");
  const ways = [
    name === typed,
    key === wanted,
    key.startsWith(wanted),
    words.every((word) => ` ${key}`.includes(` ${word}`)),
    words.every((word) => key.includes(word)),
  ];
  return ways.indexOf(true);
}

function choose(index) {
  chosen = index;
  const options = [...byId("matches").children];
  options.forEach((option, place) => option.setAttribute("aria-selected", place === index));
  byId("letters").setAttribute("aria-activedescendant", options[index]?.id ?? "");
  options[index]?.scrollIntoView({ block: "nearest" });
}

function narrow() {
  const typed = byId("letters").value.trim();
  const wanted = plain(typed);
  const ranked = classes.map((one) => [rank(one, typed, wanted), one.name]).filter(([way]) => way >= 0);
  // A class that is ruled out goes last, unless it is typed in full.
  const place = ([way, name]) => way + 5 * (way > 1 && ruledOut.has(name));
  matches = ranked.sort((a, b) => place(a) - place(b)).slice(0, MOST_SHOWN).map(([, name]) => name);
  byId("matches").replaceChildren(...matches.map((name, index) => {
    const option = Object.assign(element("li", name), { id: `match-${index}`, onclick: () => finish(name) });
    option.setAttribute("role", "option");
    return option;
  }));
  const more = ranked.length - matches.length;
  say("more", more ? `${count(more)} more` : matches.length ? "" : "No class has these letters.");
  // Someone who types "payment" without opening the picker has opened it with the P, on a row that
  // they haven't read. Enter must not then pick for them.
  const spelled = plain(opener + typed);
  const fits = (worst) => ranked.some(([way]) => way <= worst);
  const stray = opener && classes.some(({ key }) => (key === spelled ? !fits(1) : key.startsWith(spelled) && !fits(3)));
  choose(typed && !stray ? 0 : -1);
}

export function setClasses(names) {
  classes = names.map((name) => ({ name, key: plain(name) }));
}

// `key` is the one that opened it, if any. `then` gets the class, or nothing on Cancel.
export function openPicker(not, key, then) {
  opener = /\p{L}/u.test(key) ? key : "";
  ruledOut = new Set(not);
  finish = then;
  byId("picker").hidden = false;
  byId("letters").value = "";
  narrow();
  byId("letters").focus();
}

export function closePicker() {
  byId("picker").hidden = true;
}

byId("letters").addEventListener("input", narrow);
byId("cancel").addEventListener("click", () => finish());
byId("letters").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(step || event.key === "Enter")) return;
  event.preventDefault();
  if (step) choose(Math.max(0, Math.min(chosen + step, matches.length - 1)));
  else if (chosen in matches) finish(matches[chosen]);
});
