// A question's text is only ever set as textContent. A card stays where it is until the user clears it, so that
// another question never slides under the pointer.
const element = (id) => document.getElementById(id);
const cards = new Map();
let token = "";

const send = (path, method) => fetch(path, { method, headers: { Authorization: `Bearer ${token}` } });

function close(card, outcome) {
  card.classList.add("closed");
  card.querySelector(".outcome").textContent = outcome;
  for (const button of card.querySelectorAll("button")) button.disabled = true;
  element("clear").hidden = false;
}

async function answer(id, card, choice) {
  close(card, "Sending…");
  const response = await send(`/questions/${id}/${choice}`, "POST").catch(() => null);
  if (response?.ok) close(card, choice === "approve" ? "Approved." : "Denied.");
  else close(card, response ? "No longer open." : "The gateway did not answer. Reload the page.");
}

function add(question) {
  const card = element("question").content.firstElementChild.cloneNode(true);
  for (const field of card.querySelectorAll("[data-field]")) field.textContent = question[field.dataset.field];
  card.querySelector("time").textContent = new Date(question.expires).toLocaleTimeString();
  for (const button of card.querySelectorAll("button")) button.onclick = () => answer(question.id, card, button.value);
  cards.set(question.id, card);
  element("questions").append(card);
}

async function refresh() {
  const response = await send("/questions", "GET").catch(() => null);
  if (response?.status === 401) {
    element("sign-in").hidden = false;
    element("status").textContent = "That is not the approval token.";
    return;
  }
  const questions = response?.ok && (await response.json().catch(() => null))?.questions;
  if (questions) show(questions);
  else element("status").textContent = "The gateway does not answer.";
  setTimeout(refresh, 1000);
}

function show(questions) {
  for (const question of questions) if (!cards.has(question.id)) add(question);
  for (const [id, card] of cards) {
    if (!card.classList.contains("closed") && !questions.some((each) => each.id === id)) close(card, "No longer open.");
  }
  element("status").textContent = `Calls that wait for an answer: ${questions.length}.`;
  element("next").hidden = !questions.length || !document.querySelector("article.closed");
  document.title = questions.length ? `(${questions.length}) Approvals` : "Approvals";
}

element("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = encodeURIComponent(element("token").value.trim());
  element("token").value = "";
  element("sign-in").hidden = true;
  refresh();
};

element("next").onclick = () => document.querySelector("article:not(.closed)")?.scrollIntoView();

element("clear").onclick = () => {
  for (const [id, card] of cards) if (card.classList.contains("closed") && cards.delete(id)) card.remove();
  element("clear").hidden = true;
};
