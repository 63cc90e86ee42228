// Keeps the page up to date, and sends the owner's decisions. All HTML comes from the server, which escapes it.
"use strict";

const token = new URLSearchParams(location.search).get("token");
const message = document.getElementById("message");
/** The HTML that the server last sent for each element. The element itself changes as the user works with it. */
const sources = new WeakMap();
let messageTimer;
let lastRefresh = 0;

async function request(path, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

function nameOf(element) {
  return encodeURIComponent(element.closest("article").dataset.key);
}

function say(text, style, seconds) {
  Object.assign(message, { textContent: text, className: style, hidden: false });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), seconds * 1000);
}

function remember(element) {
  if ("group" in element.dataset) [...element.children].forEach(remember);
  else sources.set(element, element.outerHTML);
  return element;
}

/** Gives `shown` the children of `latest`. A child that has not changed stays, with its focus and its text. */
function update(shown, latest) {
  const old = new Map([...shown.children].map((child) => [child.dataset.key, child]));
  const wanted = [...latest.children].map((child) => {
    const kept = old.get(child.dataset.key);
    old.delete(child.dataset.key);
    if (kept && "group" in child.dataset) update(kept, child);
    else if (!kept || sources.get(kept) !== child.outerHTML) return remember(child);
    return kept;
  });
  [...shown.children].filter((child) => !wanted.includes(child)).forEach((child) => child.remove());
  wanted.forEach((child, index) => shown.children[index] === child || shown.insertBefore(child, shown.children[index]));
}

async function refresh() {
  const number = ++lastRefresh;
  const page = new DOMParser().parseFromString(await (await request("/")).text(), "text/html");
  // An answer to an earlier request must not bring back what the user has decided since.
  if (number !== lastRefresh) return;
  document.title = page.title;
  update(document.querySelector("main"), page.querySelector("main"));
  await loadOpenParts();
}

function loadOpenParts() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  return Promise.all([...all(".change[open]").map(loadDiff), ...all(".output[open]").map(loadOutput)]);
}

async function loadDiff(change) {
  const files = change.querySelector(".files");
  if (files.children.length) return;
  const html = await (await request(`/diff/${nameOf(change)}`)).text();
  // Another request may have filled it meanwhile, and the user may be typing there.
  if (!files.children.length) files.innerHTML = html;
}

async function loadOutput(output) {
  const { file, text } = await (await request(`/api/prds/${nameOf(output)}/output`)).json();
  const box = output.querySelector("pre");
  const isAtEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - 20;
  output.querySelector("p").textContent = file ?? "There is no output yet.";
  if (box.textContent !== text) box.textContent = text;
  if (isAtEnd) box.scrollTop = box.scrollHeight;
}

function openComment(row) {
  if (!row.nextElementSibling?.matches("textarea")) {
    const placeholder = "Your comment goes to the agent when you press Reject.";
    row.after(Object.assign(document.createElement("textarea"), { rows: 1, placeholder }));
  }
  row.nextElementSibling.focus();
}

function commentsIn(article) {
  const fields = [...article.querySelectorAll(".file textarea")].filter((field) => field.value.trim());
  return fields.map((field) => ({
    path: field.closest(".file").dataset.path,
    line: Number(field.previousElementSibling.querySelector("span").textContent),
    code: field.previousElementSibling.querySelector("code").textContent,
    text: field.value,
  }));
}

/** Makes the user press the button once more. Returns whether this was that second press. */
function isConfirmed(button, question) {
  if (button.classList.contains("asking")) return true;
  const label = button.textContent;
  Object.assign(button, { textContent: question, className: "asking" });
  setTimeout(() => Object.assign(button, { textContent: label, className: "" }), 5000);
  return false;
}

async function decide(button) {
  const { action } = button.dataset;
  const actions = button.closest(".actions");
  const text = actions.querySelector("textarea")?.value ?? "";
  const comments = commentsIn(button.closest("article"));
  if (["undo", "cancel"].includes(action) && !isConfirmed(button, `Really ${action}?`)) return;
  if (action === "approve" && (text.trim() || comments.length) && !isConfirmed(button, "Approve, and discard my note?")) return;
  const body = { text, comments, head: actions.dataset.head || null };
  const answer = await (await request(`/api/prds/${nameOf(button)}/${action}`, body)).json();
  say(answer.message, "done", answer.message.includes("\n") ? 20 : 5);
  await refresh();
}

function showErrors(promise) {
  return promise.catch((error) => {
    say(error instanceof TypeError ? "ralphd web is not responding. This page may be out of date." : error.message, "failed", 10);
  });
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const row = event.target.closest(".commentable .row:not(.hunk)");
  // After a decision the next PRD moves under the pointer, so the second click of a double click must do nothing.
  if (button && event.detail < 2) showErrors(decide(button));
  else if (row && getSelection().isCollapsed) openComment(row);
});

document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".change[open]")) showErrors(loadDiff(target));
  if (target.matches(".output[open]")) showErrors(loadOutput(target));
}, true);

async function poll() {
  const start = performance.now();
  if (!document.hidden) await showErrors(refresh());
  // A long journal makes the page slow to build, and that must not keep the machine busy.
  setTimeout(poll, Math.max(1000, 4 * (performance.now() - start)));
}

remember(document.querySelector("main"));
showErrors(loadOpenParts());
setTimeout(poll, 1000);
