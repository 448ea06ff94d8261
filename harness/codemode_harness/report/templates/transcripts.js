"use strict";
const form = document.getElementById("filters");
const tasks = [...document.querySelectorAll(".task")];

function build(task) {
  // The harness wrote this markup, and escaped every text in it.
  const waiting = task.querySelector("noscript");
  if (waiting) waiting.outerHTML = waiting.textContent;
}

function filter() {
  const { outcome, arm, kind, disagree, words } = Object.fromEntries(new FormData(form));
  for (const task of tasks) {
    const outcomes = task.dataset.outcomes.split(" ");
    task.hidden = !(
      (!outcome || (arm ? outcomes[arm] === outcome : outcomes.includes(outcome))) &&
      (!kind || task.dataset.kind === kind) &&
      (!disagree || "disagree" in task.dataset) &&
      (!words || task.querySelector(".question").textContent.toLowerCase().includes(words.toLowerCase()))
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
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followLink);
// Going back to the page restores the form's fields without an input event.
addEventListener("pageshow", filter);
form.hidden = !tasks.length;
filter();
followLink();
