"use strict";
const form = document.getElementById("filters");
const tasks = [...document.querySelectorAll(".task")];

function build(task) {
  // The harness wrote this markup, and escaped every text in it.
  const waiting = task.querySelector("noscript");
  if (waiting) waiting.outerHTML = waiting.textContent;
}

const texts = new Map();

// What an arm said and met, read on the first search from markup that is parsed and never shown.
function textOf(task, arm) {
  if (!texts.has(task)) {
    const waiting = task.querySelector("noscript");
    const parsed = document.createElement("template");
    if (waiting) parsed.innerHTML = waiting.textContent;
    const sections = [...(waiting ? parsed.content : task).querySelectorAll("[data-arm]")];
    const said = (section) => [...section.querySelectorAll("pre, dd")].map((part) => part.textContent).join("\n");
    texts.set(task, Object.fromEntries(sections.map((one) => [one.dataset.arm, said(one).toLowerCase()])));
  }
  return texts.get(task)[arm] ?? "";
}

function filter() {
  const { outcome, arms, kind, disagree, pairs, words } = Object.fromEntries(new FormData(form));
  const sought = words.trim().toLowerCase();
  for (const task of tasks) {
    const outcomes = task.dataset.outcomes.split(",");
    const isAsked = task.querySelector(".question").textContent.toLowerCase().includes(sought);
    const matches = (arm) =>
      (!outcome || outcomes[arm].split(" ").includes(outcome)) && (isAsked || textOf(task, arm).includes(sought));
    task.hidden = !(
      (!kind || task.dataset.kind === kind) &&
      (!disagree || pairs.split(" ").some((pair) => task.dataset.pairs.split(" ").includes(pair))) &&
      arms.split(" ").some(matches)
    );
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
