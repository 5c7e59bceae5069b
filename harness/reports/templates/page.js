"use strict";
// Every page is whole without this. It adds the filters, and keeps what a link or the keyboard points to in view.
const filters = document.getElementById("filters");
const fields = [...(filters?.querySelectorAll("select") ?? [])];

function filter() {
  const chosen = Object.fromEntries(fields.filter((field) => field.value).map((field) => [field.name, field.value]));
  const { task, ...labels } = chosen;
  const narrowed = Object.keys(chosen).length > 0;
  let matching = 0, shown = 0;
  for (const group of document.querySelectorAll(".group")) {
    const fits = Object.entries(labels).every(([name, value]) => group.dataset[name] === value);
    const count = fits ? Number(group.dataset[task ?? "all"]) : 0;
    group.hidden = !count;
    group.open = narrowed && count > 0;
    matching += count;
    for (const episode of count ? group.querySelectorAll(".episode") : []) {
      episode.hidden = Boolean(task) && episode.dataset.task !== task;
      shown += !episode.hidden;
    }
  }
  for (const arm of document.querySelectorAll("#episodes .arm")) {
    arm.hidden = !arm.querySelector(".group:not([hidden])");
    arm.open ||= narrowed;
  }
  const number = (count) => count.toLocaleString("en");
  filters.querySelector("output").value = `${number(matching)} ${matching === 1 ? "episode matches" : "episodes match"}`
    + (shown < matching ? `, and ${number(shown)} of them are on this page.` : ".");
  return chosen;
}

function choose(values) {
  for (const field of fields) {
    field.selectedIndex = Math.max(0, [...field.options].findIndex((option) => option.value === values[field.name]));
  }
  filter();
}

function follow(hash) {
  if (filters && hash.startsWith("#episodes?")) {
    choose(Object.fromEntries(new URLSearchParams(hash.split("?")[1])));
    return filters.scrollIntoView();
  }
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  const isGroup = target.parentElement.matches(".group");
  if (isGroup || target.closest("[hidden]")) choose(isGroup ? target.parentElement.dataset : {});
  for (let fold = target; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  const own = target.parentElement.matches("details") ? target.parentElement : null;
  (isGroup ? filters : own ?? target).scrollIntoView();
  // A browser moves the focus to the target only after this has run.
  if (own) setTimeout(() => own.querySelector("summary").focus({ preventScroll: true }));
}

if (filters) {
  filters.hidden = false;
  filter();
  filters.addEventListener("change", () => history.replaceState(null, "", `#episodes?${new URLSearchParams(filter())}`));
  filters.querySelector("button").addEventListener("click", () => {
    choose({});
    history.replaceState(null, "", "#episodes");
  });
}
addEventListener("hashchange", () => follow(location.hash));
addEventListener("click", ({ target }) => {
  // Following the same link again changes no hash.
  if (target.closest("a")?.href === location.href) setTimeout(follow, 0, location.hash);
});
addEventListener("focusin", ({ target }) => {
  if (target.matches(".scroll td :focus-visible, .scroll thead :focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
});
// A reload would otherwise return to a position in a page whose folds are closed again.
if (location.hash) history.scrollRestoration = "manual";
follow(location.hash);
