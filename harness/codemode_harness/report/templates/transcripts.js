"use strict";
const form = document.getElementById("filters");
const tasks = [...document.querySelectorAll(".task")];

const sought = () => form.elements.words.value.trim().toLowerCase();
const textIn = (element, parts) =>
  [...element.querySelectorAll(parts)].map((part) => part.textContent).join("\n").toLowerCase();

function build(task) {
  // The harness wrote this markup, and escaped every text in it.
  const waiting = task.querySelector("noscript");
  if (waiting) waiting.outerHTML = waiting.textContent;
  const unfold = task.querySelector(".unfold");
  if (!unfold) return;
  unfold.hidden = false;
  unfold.onchange = ({ target }) => task.querySelectorAll(".work").forEach((work) => (work.open = target.checked));
  reveal(task);
}

// A conversation that the search found must not hide the match in a fold.
function reveal(task) {
  for (const fold of task.open && sought() ? task.querySelectorAll("details") : []) {
    const holdsIt = textIn(fold, "pre, .brief").includes(sought());
    if (holdsIt ? !fold.open : "revealed" in fold.dataset) {
      fold.open = holdsIt;
      fold.toggleAttribute("data-revealed", holdsIt);
    }
  }
}

const texts = new Map();

// How an arm ended, and what it heard, said and met. The first search reads it from markup that is never shown.
function textOf(task, arm) {
  if (!texts.has(task)) {
    const waiting = task.querySelector("noscript");
    const parsed = document.createElement("template");
    if (waiting) parsed.innerHTML = waiting.textContent;
    const body = waiting ? parsed.content : task;
    const brief = textIn(body, ".brief");
    const sections = [...body.querySelectorAll("[data-arm]")];
    const said = (section) => `${brief}\n${textIn(section, "h4, .pill, .ended, .said, pre, dd")}`;
    texts.set(task, Object.fromEntries(sections.map((one) => [one.dataset.arm, said(one)])));
  }
  return texts.get(task)[arm] ?? "";
}

function filter() {
  const { outcome, arms, kind, disagree, pairs } = Object.fromEntries(new FormData(form));
  const words = sought();
  for (const task of tasks) {
    const outcomes = task.dataset.outcomes.split(",");
    const isAsked = task.querySelector(".question").textContent.toLowerCase().includes(words);
    const matches = (arm) =>
      (!outcome || outcomes[arm].split(" ").includes(outcome)) && (isAsked || textOf(task, arm).includes(words));
    task.hidden = !(
      (!kind || task.dataset.kind === kind) &&
      (!disagree || pairs.split(" ").some((pair) => task.dataset.pairs.split(" ").includes(pair))) &&
      arms.split(" ").some(matches)
    );
    reveal(task);
  }
  for (const batch of document.querySelectorAll(".batch")) batch.hidden = !batch.querySelector(".task:not([hidden])");
  form.querySelector("output").value = `${tasks.filter((task) => !task.hidden).length} of ${tasks.length} shown`;
}

function followLink() {
  const task = tasks.find((one) => `#${one.id}` === location.hash);
  if (!task) return;
  if (task.hidden) {
    form.reset();
    filter();
  }
  build(task);
  task.open = true;
  task.scrollIntoView();
  task.querySelector("summary").focus({ preventScroll: true });
}

for (const task of tasks) task.addEventListener("toggle", () => build(task));
// To choose which modes is to ask where they disagree.
form.elements.pairs.addEventListener("input", () => (form.elements.disagree.checked = true));
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followLink);
// Going back to the page restores the form's fields without an input event.
addEventListener("pageshow", filter);
form.hidden = !tasks.length;
filter();
followLink();
