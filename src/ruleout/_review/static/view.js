// Draws the state. Users' text reaches the page only through textContent and append, which never
// parse it, and each piece of it has a direction of its own.

const MODES = { learn: "Teaching", doubts: "Doubts", audit: "Audit", propose: "Propose and ask" };

export const byId = (id) => document.getElementById(id);
export const count = (n) => n.toLocaleString("en");

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className, dir: "auto" });
}

export function say(id, text) {
  if (byId(id).textContent !== (text ?? "")) byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

const names = (list) => list.flatMap((name, index) => [index ? ", " : "", element("bdi", name)]);

// Such as "row 7 is not billing".
export function statement({ place, answer, classes }) {
  if (answer === "skip") return [`${place} is skipped`];
  const verbs = classes.length > 1 ? ["is one of", "is none of"] : ["is", "is not"];
  return [`${place} ${verbs[Number(answer === "no")]} `, ...names(classes)];
}

function picture(field, reveal) {
  const image = Object.assign(new Image(), { src: field.image, alt: field.name });
  image.onload = () => {
    image.classList.toggle("small", image.naturalWidth < 128);
    if (reveal) image.scrollIntoView({ block: "nearest" });
  };
  image.onerror = () => image.replaceWith(element("p", `${field.text} can't be shown.`, "caution"));
  return image;
}

function showRow(question, picking) {
  const parts = [element("small", question.place)];
  const cells = document.createElement("dl");
  for (const field of question.fields) {
    if (field.image) {
      parts.push(picture(field, picking && field === question.fields[0]));
    } else if (field.kind === "text") {
      parts.push(element("h2", field.name), element("p", field.text, "text"));
    } else {
      const pair = document.createElement("div");
      pair.append(element("dt", field.name), element("dd", field.text || "–"));
      cells.append(pair);
    }
  }
  if (cells.children.length) parts.push(cells);
  if (question.more_fields) parts.push(element("small", `${count(question.more_fields)} more columns`));
  byId("row").replaceChildren(...parts);
  document.querySelector("main").scrollTop = 0;
}

// With `picking`, the row is shown under a request for its class.
export function showQuestion(question, picking = false) {
  byId("row").hidden = !question;
  byId("question").replaceChildren();
  byId("not").replaceChildren();
  if (!question) return;
  showRow(question, picking);
  const marks = question.classes.flatMap((name) => [" ", element("mark", name)]);
  const opening = question.classes.length > 1 ? "Is it one of" : "Is it";
  byId("question").append(...(picking ? ["Which class is it?"] : [opening, ...marks, "?"]));
  if (question.not?.length) byId("not").append("Already ruled out: ", ...names(question.not));
  if (question.label) {
    const doubt = question.doubt === null ? "" : ` Doubt: ${Math.round(100 * question.doubt)}%.`;
    byId("not").append(question.not.length ? ". " : "", "Your label: ", element("bdi", question.label), `.${doubt}`);
  }
}

export function showStanding(state, picking) {
  const { question, counts } = state;
  say("mode", MODES[state.mode]);
  say("file", state.file);
  say("name", state.name && `as ${state.name}`);
  say("counts", `${count(counts.yes + counts.no)} answered: ${count(counts.yes)} yes, ${count(counts.no)} no` +
    (counts.skip ? `; ${count(counts.skip)} skipped` : ""));
  say("done", `${count(state.done)} of ${count(state.rows)} rows done`);
  Object.assign(byId("progress"), { max: state.rows, value: state.done });
  say("status", state.status);
  say("problem", state.problem);
  say("notes", state.notes.join(" "));
  const idle = !question && !picking;
  const waiting = state.problem ? "" : "The model is being prepared…";
  say("message", idle ? (state.waiting ? waiting : "No question is left.") : "");
  say("next", idle ? state.next[0] : "");
  say("command", idle ? state.next[1] : "");
}
