/** `textContent` goes in as text, never as HTML. */
export function element(tag, textContent = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}
