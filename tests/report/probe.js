// Uses a report as its reader would, and returns what was to be seen.
async function probe() {
  await ready;
  const all = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.getClientRects().length);
  const box = (element) => element.getBoundingClientRect();
  const text = (selector) => all(selector).map((one) => one.textContent.trim());
  const named = (label) => all("label").find((one) => one.firstChild.textContent.trim() === label).querySelector("select");
  function pick(label, option) {
    const select = named(label);
    select.selectedIndex = [...select.options].findIndex((one) => one.text === option);
    select.dispatchEvent(new Event("change"));
  }
  async function saved(figure, kind) {
    const link = all(`[data-name="${figure}"] figcaption a`).find((one) => one.text === kind);
    const clicked = link.download ? link : await new Promise((resolve) => {
      HTMLAnchorElement.prototype.click = function () { resolve(this); };
      link.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
    });
    const bytes = new Uint8Array(await (await fetch(clicked.href)).arrayBuffer());
    return [clicked.download, btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))];
  }

  // Text that is cut off, or that prints over other text.
  function clashes(svg) {
    const texts = [...svg.querySelectorAll("text")].filter((one) => one.textContent.trim() && !one.closest("[aria-hidden]"));
    const boxes = texts.map(box);
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 5;
    const outside = (one) => one.left < box(svg).left - 2 || one.right > box(svg).right + 2;
    return texts.filter((_, n) => outside(boxes[n]) || boxes.slice(0, n).some((other) => overlap(other, boxes[n]))).map((one) => one.textContent);
  }

  const look = () => ({
    headings: text("h2"),
    said: text(".said p"),
    verdict: text(".verdict")[0],
    charts: Object.fromEntries(all("figure:has(.chart)").map((one) => [one.dataset.name, [...one.querySelectorAll("text")].map((t) => t.textContent)])),
    clashes: all(".chart svg, .stage svg").flatMap(clashes),
    replay: { sides: text(".replay h3"), scores: text(".score"), time_s: Number(all(".replay input")[0].value), map: text(".stage text") },
  });
  const seen = {
    title: document.title,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    smallest_px: Math.min(...all("svg text").map((one) => parseFloat(getComputedStyle(one).fontSize) * one.getScreenCTM().a)),
    narrowest_map_px: Math.min(...all(".stage").map((one) => box(one).width)),
    numbers_in_view: all("table:has(td.number)").map((table) => box(table.querySelector("td.number")).right <= innerWidth),
    without_links: all("figure").filter((one) => one.querySelectorAll("figcaption a").length !== 2).length,
    first: look(),
    files: Object.fromEntries([await saved("missed-and-delay", "PDF"), await saved("misses-map", "SVG"), await saved("results", "CSV"), await saved("results", "LaTeX")]),
  };

  const [canvas, slider, play] = ["canvas", ".replay input", ".replay button"].map((selector) => all(selector)[0]);
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  seen.red_pixels = pixels.filter((red, n) => n % 4 === 0 && red === 0xd0 && pixels[n + 1] === 0x02).length;
  const [picture, time_s] = [canvas.toDataURL(), slider.value];
  play.click();
  while (slider.value === time_s) await new Promise((resolve) => setTimeout(resolve, 50));
  play.click();
  seen.plays = canvas.toDataURL() !== picture;

  for (const [label, option] of CHOICES) pick(label, option);
  return { ...seen, chosen: look() };
}
