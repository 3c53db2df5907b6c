"""Finds what cannot be read on a page: faint text, and things that overlap or stick out."""

_FLAWS = """() => {
  const root = document.querySelector("dialog[open]") ?? document.body, flaws = [];
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const lineage = (element) => (element ? [...lineage(element.parentElement), element] : []);
  const luminance = (colors) => {
    for (pen.fillStyle of ["#fff", ...colors]) pen.fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const things = [];
  for (const element of root.querySelectorAll(":not(.unseen, noscript, option, [type=radio])")) {
    if (!element.checkVisibility()) continue;
    const texts = [...element.childNodes].filter((node) => node instanceof Text && node.data.trim());
    const isControl = element.matches("button, input, select, textarea, img");
    if (!texts.length && !isControl) continue;
    const name = element.id || element.textContent || element.ariaLabel || element.tagName;
    const behind = lineage(element).map((each) => getComputedStyle(each).backgroundColor);
    const [a, b] = [behind, [...behind, getComputedStyle(element).color]].map((c) => luminance(c) + 0.05);
    if (Math.max(a / b, b / a) < 4.5) flaws.push(`faint: ${name}`);
    const lines = texts.flatMap((text) => {
      const range = new Range();
      range.selectNode(text);
      return [...range.getClientRects()];
    });
    const boxes = isControl ? [element.getBoundingClientRect()] : lines;
    const frame = (isControl ? element : element.closest(".card") ?? root).getBoundingClientRect();
    const [least, most] = [Math.max(0, frame.left - 1), Math.min(innerWidth, frame.right + 1)];
    const isOut = (box) => box.left < least || box.right > most;
    if ([...lines, ...boxes].some(isOut)) flaws.push(`sticks out: ${name}`);
    const pane = element.closest("[tabindex]")?.getBoundingClientRect() ?? { top: -1e9, bottom: 1e9 };
    for (const { left, right, top, bottom } of boxes) {
      const inPane = { top: Math.max(top, pane.top), bottom: Math.min(bottom, pane.bottom) };
      things.push({ element, name, left, right, ...inPane });
    }
  }
  things.forEach((a, index) => things.slice(0, index).forEach((b) => {
    const shared = (from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]) > 2;
    const isNested = a.element.contains(b.element) || b.element.contains(a.element);
    const overlaps = shared("left", "right") && shared("top", "bottom");
    if (overlaps && !isNested) flaws.push(`overlap: ${a.name}, ${b.name}`);
  }));
  return flaws;
}"""


async def flaws_in_every_setting(page):
    """By WCAG AA: a contrast of 4.5 in both themes, and text at twice its size, on a phone and on a desk."""
    flaws = []
    for width, size, theme in [
        (360, 100, "dark"),
        (360, 200, "light"),
        (1280, 200, "dark"),
        (1280, 100, "light"),
    ]:
        await page.set_viewport_size({"width": width, "height": 720})
        await page.emulate_media(color_scheme=theme)
        await page.evaluate("(size) => { document.documentElement.style.fontSize = `${size}%`; }", size)
        flaws += [f"{flaw} ({width} px, {size}%, {theme})" for flaw in await page.evaluate(_FLAWS)]
    return flaws
