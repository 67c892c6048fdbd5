"use strict";
const byId = id => document.getElementById(id);

// Names come from headers and from people, so they are only ever added as text.
function made(tag, attributes, ...children) {
  const isDrawn = tag === "path" || tag === "text";
  const element = isDrawn ? document.createElementNS(byId("spectra").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function listCaptures() {
  const byNeed = [...byId("cards").children], page = 10;
  const newest = [...byNeed].sort((a, b) => b.id.slice(1) - a.id.slice(1));
  let most = page;

  function show() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean), only = byId("only").value;
    const found = (byId("order").value === "time" ? newest : byNeed).filter(card =>
      (!only || card.classList.contains(only)) && words.every(word => card.textContent.toLowerCase().includes(word)));
    const linked = byNeed.filter(card => `#${card.id}` === location.hash);
    const shown = new Set([...linked, ...found.slice(0, most)]);
    for (const card of byNeed) card.hidden = !shown.has(card);
    byId("cards").prepend(...shown);
    byId("more").hidden = most >= found.length;
    byId("shown").textContent = `${Math.min(most, found.length)} of ${found.length}`;
    return linked[0];
  }

  for (const id of ["search", "order", "only"]) byId(id).oninput = () => {
    history.replaceState(null, "", location.href.split("#")[0]);
    most = page;
    show();
  };
  byId("more").onclick = () => { most += 2 * page; show(); };
  onhashchange = () => show()?.scrollIntoView();
  onhashchange();
}

function askForLabels({ pixels, classes, wavelengths, keys }) {
  const classKeys = "123456789abcdefghijklmopqrtuvwxyz";  // without n and s
  const newColours = ["#e11d48", "#0891b2", "#a16207", "#7c3aed", "#65a30d", "#db2777"];
  const nameOf = pixel => `orbayes:${pixel.key}:${pixel.row}:${pixel.column}`;
  const answerTo = pixel => JSON.parse(localStorage.getItem(nameOf(pixel)));
  // With those to pixels that an earlier page of this mission asked about.
  const stored = () => Object.keys(localStorage).filter(name => name.startsWith("orbayes:") && keys.includes(name.split(":")[1])).sort();
  const labels = () => stored().map(name => JSON.parse(localStorage.getItem(name))).filter(answer => answer.name !== null);
  let here = Math.max(0, pixels.findIndex(pixel => !answerTo(pixel)));

  function classNamed(name) {
    const known = classes.find(each => each.name.toLowerCase() === name.toLowerCase());
    return known ?? classes[classes.push({ name, colour: newColours[classes.length % newColours.length], spectrum: [] }) - 1];
  }

  function answer(name) {
    const { product, row, column } = pixels[here];
    localStorage.setItem(nameOf(pixels[here]), JSON.stringify({ product, row, column, name }));
    go(here + 1);
  }

  function save() {
    // A spreadsheet would run a formula, and update would take a number for an id.
    const cell = text => `"${String(text).replace(/^(?=[-=+@])/, "'").replaceAll('"', '""')}"`;
    const classCell = name => cell(/^\p{L}/u.test(name) ? name : classNamed(name).id ?? name);
    const lines = labels().map(each => `${cell(each.product)},${each.row},${each.column},${classCell(each.name)}\n`);
    const file = new Blob(["product,row,column,class\n", ...lines], { type: "text/csv" });
    made("a", { href: URL.createObjectURL(file), download: "labels.csv" }).click();
  }

  function drawSpectra(pixel, stressed) {
    const lines = [...classes, { colour: "#000", spectrum: pixel.spectrum }];
    const along = wavelengths ?? pixel.spectrum.map((_, band) => band + 1);
    const bands = along.map((_, band) => band).sort((a, b) => along[a] - along[b]);
    const values = lines.flatMap(line => line.spectrum).filter(value => value !== null);
    const [low, high] = values.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [0, 0]);
    const first = along[bands[0]], last = along[bands.at(-1)];
    const x = at => 52 + 420 * (at - first) / (last - first || 1), y = value => 246 - 236 * (value - low) / (high - low || 1);
    const path = spectrum => bands.map((band, at) => (spectrum[band] ?? null) === null ? ""
      : `${(spectrum[bands[at - 1]] ?? null) === null ? "M" : "L"}${x(along[band])},${y(spectrum[band])}h0`).join("");
    byId("spectra").replaceChildren(
      ...[0, 0.5, 1].flatMap(share => {
        const value = low + share * (high - low), at = first + share * (last - first);
        return [
          made("path", { d: `M52,${y(value)}H472`, stroke: "#dfe3ea" }),
          made("text", { x: 46, y: y(value) + 4, "text-anchor": "end" }, +value.toPrecision(3)),
          made("text", { x: x(at), y: 268, "text-anchor": ["start", "middle", "end"][2 * share] },
            wavelengths ? `${Math.round(at)} nm` : `band ${Math.round(at)}`),
        ];
      }),
      ...lines.map(line => made("path", { d: path(line.spectrum), stroke: line.colour, class: line === stressed || !line.name ? "bold" : "" })));
  }

  function go(to) {
    here = Math.min(Math.max(to, 0), pixels.length - 1);
    const pixel = pixels[here], [rows, columns] = pixel.shape, given = answerTo(pixel), count = labels().length;
    const place = pixel.place ? ` (latitude ${pixel.place[1]?.toFixed(5)}, longitude ${pixel.place[0]?.toFixed(5)})` : "";
    byId("asking").replaceChildren(made("strong", {}, `Pixel ${here + 1} of ${pixels.length}`), " is in ", made("bdi", {}, pixel.product),
      `, at row ${pixel.row} and column ${pixel.column}${place}. The map says `, made("bdi", {}, pixel.mapped ?? "unknown"), ".");
    for (const kind of ["quicklook", "map"]) {
      const [image, mark] = byId(kind).children;
      image.hidden = !pixel.files.includes(`${kind}.png`);
      if (!image.hidden) image.src = `captures/${pixel.key}/${kind}.png`;
      byId(kind).style.setProperty("--ratio", `${columns} / ${rows}`);
      mark.style.left = `${100 * (pixel.column + 0.5) / columns}%`;
      mark.style.top = `${100 * (pixel.row + 0.5) / rows}%`;
    }
    byId("steps").replaceChildren(...pixels.map((each, at) => {
      const step = made("button", { class: at === here ? "here" : "", "aria-label": `Pixel ${at + 1}`, tabindex: -1 }), said = answerTo(each);
      if (said) step.style.background = said.name === null ? "repeating-linear-gradient(45deg, #b6c0ce 0 2px, #fff 2px 5px)" : classNamed(said.name).colour;
      step.onclick = () => go(at);
      return step;
    }));
    byId("choices").replaceChildren(...classes.map((each, at) => {
      const choice = made("button", { "aria-pressed": given?.name === each.name }, classKeys[at] ? made("kbd", {}, classKeys[at]) : "",
        made("i", { class: "swatch", style: `background: ${each.colour}` }), made("bdi", {}, each.name));
      choice.onclick = () => answer(each.name);
      choice.onmouseenter = choice.onfocus = () => drawSpectra(pixel, each);
      return choice;
    }));
    drawSpectra(pixel);
    const left = pixels.filter(each => !answerTo(each)).length;
    byId("tally").textContent = `${left ? `${left} to go` : "All answered"}. Labels to save: ${count}.`;
  }

  function press(key) {
    const chosen = key.length === 1 && classes[classKeys.indexOf(key)];
    if (chosen) answer(chosen.name);
    else if (key === "0") answer(null);
    else if (key === "ArrowLeft" || key === "ArrowRight") go(here + (key === "ArrowLeft" ? -1 : 1));
    else if (key === "s") save();
    else if (key === "n") { byId("naming").hidden = false; byId("name").focus(); }
    else return false;
    return true;
  }

  function stopNaming() {
    byId("naming").reset();
    byId("name").blur();
    byId("naming").hidden = true;
  }

  onkeydown = event => {
    const { top, bottom } = byId("labeller").getBoundingClientRect(), isInView = top < innerHeight - 100 && bottom > 100;
    if (event.key === "Escape") stopNaming();
    if (!isInView || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (press(event.key)) event.preventDefault();
  };
  byId("naming").onsubmit = event => {
    event.preventDefault();
    answer(classNamed(byId("name").value.trim()).name);
    stopNaming();
  };
  byId("forget").onclick = () => {
    if (!confirm("Forget every answer about this mission?")) return;
    stored().forEach(name => localStorage.removeItem(name));
    location.reload();
  };
  for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => press(button.dataset.key);
  for (const link of document.querySelectorAll("[data-asked]")) link.onclick = () => go(pixels.findIndex(each => each.key === link.dataset.asked));
  labels().forEach(each => classNamed(each.name));
  go(here);
}

listCaptures();
if (byId("questions")) askForLabels(JSON.parse(byId("questions").textContent));
