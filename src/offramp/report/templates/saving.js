// A chart as a file, made when the reader asks for it.

const PRINTED_WIDTH = 800;
const POINTS_PER_PIXEL = 0.675; // so that a figure is 7.5 inches wide

async function chartFile(chart, kind, font) {
  const svg = drawChart(chart, PRINTED_WIDTH);
  if (kind === "svg") {
    return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  }
  const [width, height] = ["width", "height"].map((side) => svg.getAttribute(side) * POINTS_PER_PIXEL);
  const pdf = new jspdf.jsPDF({
    unit: "pt", format: [width, height], orientation: width > height ? "landscape" : "portrait",
    compress: true, putOnlyUsedFonts: true,
  });
  pdf.addFileToVFS("font.ttf", Array.from(font, (byte) => String.fromCharCode(byte)).join(""));
  pdf.addFont("font.ttf", FONT.family, "normal");
  const letters = pdf.setFont(FONT.family).getFont().metadata;
  document.body.append(svg); // to be measured
  try {
    for (const text of svg.querySelectorAll("text")) {
      const plain = (letter) => !/[\u0590-\u1dff]/.test(letter) && letters.characterToGlyph(letter.codePointAt(0));
      if (![...text.textContent].every(plain)) paint(text);
    }
    await pdf.svg(svg, { width, height });
  } finally {
    svg.remove();
  }
  return pdf.output("blob");
}

// The PDF library has one font, and joins no letters. The browser paints other scripts for it.
function paint(text) {
  const SHARPNESS = 8;
  const { x, y, width, height } = text.getBBox();
  const { fill, fontSize, fontFamily } = getComputedStyle(text);
  const canvas = d3.create("canvas").attr("width", Math.ceil(width * SHARPNESS) || 1).attr("height", Math.ceil(height * SHARPNESS) || 1).node();
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: fill, font: `${fontSize} ${fontFamily}`, textBaseline: "middle" });
  pen.scale(SHARPNESS, SHARPNESS);
  const spans = text.querySelectorAll("tspan");
  for (const line of spans.length ? spans : [text]) {
    const box = line.getBBox();
    pen.fillText(line.textContent, box.x - x, box.y - y + box.height / 2, box.width);
  }
  const image = d3.create("svg:image").attr("href", canvas.toDataURL()).attr("transform", text.getAttribute("transform"));
  text.replaceWith(image.attr("x", x).attr("y", y).attr("width", width).attr("height", height).node());
}

async function saveChart(chart, name, kind, font) {
  const href = URL.createObjectURL(await chartFile(chart, kind, font));
  Object.assign(document.createElement("a"), { href, download: `${name}.${kind}` }).click();
}
