// Keeps a page up to date. Everything else works without it.
const EVERY = 2000;
const main = document.querySelector("main");
const toggle = document.querySelector("#live");
const stale = document.querySelector("#stale");

// Edits the page in place, so that focus, scroll positions and open tracebacks survive an update.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  // A form is replaced whole, or a button that has the focus could come to do something else.
  if (old.nodeName === "FORM" || old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((child, at) => (olds[at] ? update(olds[at], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

// The keyboard's focus follows a row that has moved.
function show(fresh) {
  const row = document.activeElement.closest("main [id]");
  const controls = (within) => [...(within?.querySelectorAll("a, button") ?? [])];
  const at = controls(row).indexOf(document.activeElement);
  update(main, fresh);
  if (row && !row.isConnected) controls(document.getElementById(row.id))[at]?.focus({ preventScroll: true });
}

// Nothing should move under a pointer that is about to press a button, or under selected text.
let pointedAt = 0;
addEventListener("pointermove", () => (pointedAt = Date.now()));
function inUse() {
  const aiming = Date.now() - pointedAt < EVERY && main.querySelector(":is(button, .button):hover");
  return Boolean(aiming || !getSelection().isCollapsed || main.querySelector(":disabled"));
}

async function refresh() {
  let problem = "The dashboard's server doesn't answer.";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    if (response.redirected) return location.reload(); // the login has ended
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const held = toggle.classList.toggle("held", inUse());
    if (response.ok && !held) show(page.querySelector("main"));
    problem = response.ok ? "" : page.querySelector("#problem").textContent;
  } catch {
    // The default problem says it.
  }
  const text = problem && `This page is out of date. ${problem}`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = !problem;
}

async function keepFresh() {
  if (toggle.getAttribute("aria-pressed") === "true" && !document.hidden) await refresh();
  setTimeout(keepFresh, EVERY);
}

if (toggle && main.hasAttribute("data-live")) {
  toggle.hidden = false;
  toggle.onclick = () => toggle.setAttribute("aria-pressed", toggle.getAttribute("aria-pressed") !== "true");
  setTimeout(keepFresh, EVERY);
}

// A notice is for once, not for a reload or a bookmark.
const address = new URL(location);
if (address.searchParams.has("did")) {
  for (const name of ["did", "done", "left"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

// A search answers in short steps. Go on until one finds something.
const further = document.querySelector("a[data-follow]");
if (further) location.replace(further.href);

// A large change takes a while, and shouldn't be sent twice.
addEventListener("submit", ({ target, submitter }) => {
  if (target.method === "post" && submitter) submitter.disabled = true;
});
addEventListener("pageshow", () => document.querySelectorAll(":disabled").forEach((each) => (each.disabled = false)));
