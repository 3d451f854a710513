// Keeps the page up to date, and posts its forms without leaving it. The page also works without this.
"use strict";

const SETTLING = 700; // ms for which a button that has appeared or moved takes no tap
const SILENCE = 30000; // ms with no word from the server, after which the page is stale
const RETRY = 2000;

const page = document.getElementById("page");
const banner = document.getElementById("link");
const { root } = page.dataset;
if (root) localStorage.setItem("root", root); // for locked.js
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function say(text) {
  banner.textContent = text;
  banner.hidden = !text;
}

// Updates. Nodes are changed in place, so that text, focus, scrolling and open folds all stay.

const THE_READERS_OWN = new Set(["open", "aria-disabled", "aria-busy"]);

function mustStay(node) {
  const keep = node.dataset?.keep;
  if (keep === undefined) return false;
  const fields = [...node.querySelectorAll("textarea, input[type=text]")];
  return keep === "always" || fields.some((field) => field.value);
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.hasAttribute("data-unchanged") || old.tagName === "NOSCRIPT") return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  if (old.tagName === "TEXTAREA") return;

  // Each fresh child takes the old child that has its id, or else the next of its kind.
  const kindOf = (node) => node.id || node.nodeName;
  const spare = new Map();
  for (const node of old.childNodes) {
    spare.has(kindOf(node)) ? spare.get(kindOf(node)).push(node) : spare.set(kindOf(node), [node]);
  }
  const pairs = [...fresh.childNodes].map((node) => [spare.get(kindOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) {
    mustStay(node) ? node.classList.add("gone") : node.remove();
  }
  let last = null;
  for (const [twin, node] of pairs) {
    // An element that is moved loses the focus, so one that comes later already is left there.
    const isLater = twin && (!last || last.compareDocumentPosition(twin) & Node.DOCUMENT_POSITION_FOLLOWING);
    const wanted = twin ?? node;
    if (wanted.nodeType === Node.TEXT_NODE || !isLater) last ? last.after(wanted) : old.prepend(wanted);
    if (twin) patch(twin, node);
    last = wanted;
  }
}

const settling = new WeakMap();

function placeOf(button) {
  const { top, left } = button.getBoundingClientRect();
  return [Math.round(top), Math.round(left), button.textContent].join();
}

function show(fresh) {
  const buttons = () => [...page.querySelectorAll("button")];
  const before = new Map(buttons().map((button) => [button, placeOf(button)]));
  document.title = fresh.title;
  patch(page, fresh.getElementById("page"));
  for (const button of buttons().filter((each) => before.get(each) !== placeOf(each))) {
    button.setAttribute("aria-disabled", "true");
    clearTimeout(settling.get(button));
    settling.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING));
  }
}

// A finger that is down holds updates back. A tap that began on a settling button does nothing.

let isPressed = false;
let tooSoon = null;
let held = null;

function release() {
  isPressed = false;
  if (held) show(held);
  held = null;
}

addEventListener("pointerdown", (event) => {
  isPressed = Boolean(event.target.closest("a, button, summary"));
  tooSoon = event.target.closest("[aria-disabled]");
});
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, () => isPressed && setTimeout(release, 100)); // after the click
}
addEventListener("click", (event) => {
  if (event.detail && tooSoon?.contains(event.target)) event.preventDefault();
});

// The stream. A hidden tab closes it, as a browser allows only six connections to one server.

let source = null;
let timer = null;
let heardAt = new Date();

function disconnect() {
  source?.close();
  clearTimeout(timer);
  held = null;
}

function connect() {
  disconnect();
  if (!page.dataset.stream || document.hidden) return;
  source = new EventSource(page.dataset.stream);
  source.onerror = lose;
  source.onmessage = (event) => {
    heardAt = new Date();
    clearTimeout(timer);
    timer = setTimeout(lose, SILENCE);
    say("");
    const html = JSON.parse(event.data);
    if (html) held = parse(html);
    if (!isPressed) release();
  };
  timer = setTimeout(lose, SILENCE);
}

function sayStale(more) {
  say(`This page is stale: it shows how things stood at ${heardAt.toLocaleTimeString()}. ${more}`);
}

async function lose() {
  disconnect();
  timer = setTimeout(connect, RETRY);
  sayStale("Reconnecting\u2026");
  const reply = await fetch(`${root}/static/icon.svg`).catch(() => null);
  if (reply?.status !== 401) return;
  disconnect();
  sayStale("Its token has been replaced. Open the new address.");
}

function wake() {
  if (source && new Date() - heardAt > RETRY * 5) sayStale("Catching up\u2026");
  connect();
}

document.addEventListener("visibilitychange", wake);
addEventListener("online", wake);
addEventListener("pageshow", wake);
addEventListener("offline", () => source && lose());

// Messages. A draft outlasts a change of view, and so does the key under which it was last sent.

const draftOf = (form) => JSON.parse(sessionStorage.getItem(form.id)) ?? {};
const saveDraft = (form, facts) => sessionStorage.setItem(form.id, JSON.stringify(facts));

for (const form of page.querySelectorAll(".composer")) {
  form.elements.text.value ||= draftOf(form).text ?? "";
}
addEventListener("input", ({ target: { form, value } }) => {
  if (form?.matches(".composer")) saveDraft(form, value ? { ...draftOf(form), text: value } : {});
});
addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSend && event.target.matches("textarea")) event.target.form.requestSubmit();
});

async function post(form, body) {
  const reply = await fetch(`${root}/do`, { method: "POST", body, signal: AbortSignal.timeout(SILENCE) });
  if (reply.status >= 500) throw new Error("a tunnel lost the server");
  const text = await reply.text();
  const fresh = parse(text);
  if (!reply.ok) {
    const cause = fresh.querySelector("#problem, h1")?.textContent ?? text;
    return tell(`Refused: ${cause}`);
  }
  const box = form.querySelector("textarea, input[name=text][type=text]");
  if (box && ["done", "queued", "waiting"].includes(fresh.getElementById("page").dataset.outcome)) {
    const sent = body.get("text");
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    if (form.id) saveDraft(form, { text: box.value });
  }
  if (new URL(reply.url).pathname !== location.pathname) return location.assign(reply.url);
  history.replaceState(null, "", reply.url);
  for (const old of page.querySelectorAll("#forgotten, #trouble")) old.remove();
  show(fresh);
  connect();
}

function tell(text) {
  document.getElementById("trouble")?.remove();
  const notice = document.createElement("p");
  Object.assign(notice, { id: "trouble", className: "notice failed", textContent: text });
  notice.dataset.keep = "always";
  document.getElementById("notices").append(notice);
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  if (form.matches(".composer")) {
    const key = draftOf(form).key ?? body.get("key");
    body.set("key", key);
    saveDraft(form, { text: body.get("text"), key });
  }
  form.setAttribute("aria-busy", "true");
  await post(form, body).catch(() => {
    tell("No reply came, so the outcome is not known. Try again: a repeat does nothing twice.");
  });
  form.removeAttribute("aria-busy");
});
