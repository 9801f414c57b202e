// Keeps the dashboard live. The server draws every page; this only asks again and copies over what has changed.
"use strict";

const PERIOD = 2000;
const TIMEOUT = 5000;
let heard = Date.now();
let pointerMoved = 0;

// Changes nodes in place, so that focus, selection and scrolling survive.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  // A form is never made to mean something else while it has the focus.
  if (old.nodeName !== fresh.nodeName || old.nodeName === "FORM") return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const olds = [...old.childNodes];
  const news = [...fresh.childNodes];
  news.forEach((child, at) => (olds[at] ? update(olds[at], child) : old.append(child)));
  olds.slice(news.length).forEach((child) => child.remove());
}

function show(page) {
  heard = Date.now();
  document.title = page.title;
  document.body.classList.remove("lost");
  update(document.getElementById("icon"), page.getElementById("icon"));
  // Rows come and go, and none may slide under a pointer that is about to press its button.
  const held = heard - pointerMoved < PERIOD && document.querySelector("td form:hover")?.closest("section");
  if (held) page.getElementById(held.id)?.replaceWith(held.cloneNode(true));
  update(document.getElementById("live"), page.getElementById("live"));
}

// A page that has stopped must not go on saying that all is well.
function lose(status) {
  const seconds = Math.round((Date.now() - heard) / 1000);
  const silence = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
  const why = status === 0 ? "The server does not answer." : status >= 500 ? `The server answers ${status}.` : "You may need to sign in again.";
  document.getElementById("why").textContent = `${why} What is below is ${silence} old.`;
  document.body.classList.add("lost");
  document.title = `Not live · ${document.body.dataset.title}`;
  document.getElementById("icon").setAttribute("href", "?asset=trouble");
}

// Unlike fetch, this parses a page without handing a string to the DOM, which the page's policy forbids.
function poll() {
  const request = new XMLHttpRequest();
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = TIMEOUT;
  request.onloadend = () => {
    setTimeout(poll, PERIOD);
    if (request.status === 200 && request.response?.getElementById("live")) show(request.response);
    else lose(request.status);
  };
  request.send();
}

if (document.getElementById("live")) setTimeout(poll, PERIOD);

for (const time of document.querySelectorAll("time[data-at]")) {
  time.textContent += ` (${new Date(Number(time.dataset.at)).toLocaleString()})`;
}

document.addEventListener("pointermove", () => (pointerMoved = Date.now()));
document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
