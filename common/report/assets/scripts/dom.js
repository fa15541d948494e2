// DOM helpers. User-supplied text is never parsed as HTML: it only becomes text nodes or attributes.

const MESSAGE_TIMEOUT_MS = 6000;

const getElement = (id) => document.getElementById(id);
const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);
const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Create an element from its DOM `properties`. A string among `children` becomes a text node. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

let messageTimer;

/** Show `text` above the page. An error stays until it is clicked or Escape is pressed. */
function showMessage(text, isError = false) {
  clearTimeout(messageTimer);
  Object.assign(getElement("message"), { textContent: text, className: isError ? "error" : "" });
  if (text && !isError) messageTimer = setTimeout(showMessage, MESSAGE_TIMEOUT_MS, "");
}

function downloadCsv(filename, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  createElement("a", { href, download: filename }).click();
}
