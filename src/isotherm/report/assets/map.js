// The interactive map. Users' text reaches the page through textContent alone, and never plotly,
// which would read tags in it.
(async () => {
  "use strict";
  const $ = (id) => document.getElementById(id);
  const data = JSON.parse($("data").textContent);
  const GREY = "#d9dde1";
  const NONE = 65535;

  function element(tag, text = "", className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const buffer = await new Response(stream).arrayBuffer();
    return buffer.byteLength === data.n ? new Uint8Array(buffer) : new Uint16Array(buffer);
  }

  const format = (value) =>
    value !== 0 && Math.abs(value) < 0.001
      ? value.toExponential(0)
      : value.toLocaleString("en", { maximumSignificantDigits: 3 });

  // A colouring gives each code a colour (null for grey) and a description, and makes a legend.
  function byLevel(layer, level) {
    const entry = (name, code) => {
      const [button, dot] = [element("button"), element("i", "", "dot")];
      dot.style.background = layer.colors[code];
      button.append(dot, element("span", name), element("small", layer.sizes[code].toLocaleString("en")));
      button.setAttribute("aria-pressed", name === level);
      button.onclick = () => show(layer, name === level ? undefined : name);
      return button;
    };
    return {
      color: (code) => (code !== NONE && [undefined, layer.levels[code]].includes(level) ? layer.colors[code] : null),
      describe: (code) => layer.levels[code] ?? "none",
      legend: layer.levels.map(entry),
    };
  }

  function byValue(layer) {
    const [low, high] = layer.range;
    const [first, last] = layer.limits ?? layer.range;
    const power = layer.power ?? 1;
    const center = layer.center ?? first + (last - first) * 0.5 ** power;
    const colors = data.scales[layer.scale ?? "viridis"];
    const value = (code) => low + (high - low) * (code / layer.steps) ** power;
    const text = (number) => format(layer.isLog ? 10 ** -number : number);
    const share = (code) => {
      if (!layer.limits) return code / layer.steps;
      const offset = value(code) - center;
      return 0.5 + offset / (2 * (offset < 0 ? center - first : last - center) || 1);
    };
    const [ramp, ticks] = [element("div", "", "ramp"), element("div", "", "ticks")];
    ramp.style.background = `linear-gradient(to right, ${colors.join()})`;
    ticks.append(...[first, center, last].map((tick) => element("span", text(tick))));
    const isCapped = (code) => !layer.limits && code === layer.steps;
    return {
      color: (code) => (code === NONE ? null : colors[Math.round(Math.min(1, Math.max(0, share(code))) * (colors.length - 1))]),
      describe: (code) => (code === NONE ? "none" : (isCapped(code) ? "at least " : layer.limits ? "" : "about ") + text(value(code))),
      legend: [ramp, ticks],
    };
  }

  // Cells are stored by position, and drawn in a fixed shuffle so that no group hides another.
  const scatter = (cell) => (Math.sin(cell + 1) * 1e5 + 1e5) % 1;
  const order = Array.from({ length: data.n }, (_, cell) => [scatter(cell), cell])
    .sort((a, b) => a[0] - b[0])
    .map((pair) => pair[1]);
  const [x, y, clusters] = await Promise.all([data.x, data.y, data.layers[0].data].map(unpack));
  const size = Math.min(8, Math.max(3, 22 / data.n ** 0.18));
  const hidden = { visible: false };
  const layout = {
    xaxis: hidden,
    yaxis: { ...hidden, scaleanchor: "x" },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: false,
    hovermode: "closest",
    uirevision: "keep the zoom",
  };
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
    toImageButtonOptions: { filename: "map", scale: 3 },
  };
  let current;

  const trace = (cells, color) => ({
    type: "scattergl",
    mode: "markers",
    x: Float32Array.from(cells, (cell) => x[cell]),
    y: Float32Array.from(cells, (cell) => y[cell]),
    marker: { color, size },
    hoverinfo: "none",
  });

  async function show(layer, level) {
    const shown = (current = { layer });
    const codes = await unpack(layer.data);
    if (shown !== current) return;
    const coloring = layer.levels ? byLevel(layer, level) : byValue(layer);
    const groups = [[], []];
    for (const cell of order) groups[coloring.color(codes[cell]) ? 1 : 0].push(cell);
    Object.assign(shown, { codes, coloring, groups });
    const colors = groups[1].map((cell) => coloring.color(codes[cell]));
    await Plotly.react($("map"), [trace(groups[0], GREY), trace(groups[1], colors)], layout, config);
    $("legend-title").textContent = layer.name;
    $("about").textContent = layer.about;
    $("legend").replaceChildren(...coloring.legend);
    $("coloring").value = layer.key ?? "";
    if (layer.key) $("search").value = $("status").textContent = "";
  }

  const genes = new Map();
  for (const gene of data.genes) {
    Object.assign(gene, { name: gene.names[0], about: data.about[gene.kind] });
    for (const name of gene.names) {
      if (!genes.has(name.toLowerCase())) genes.set(name.toLowerCase(), gene);
    }
  }

  function search(isFinal) {
    const typed = $("search").value.trim();
    const query = typed.toLowerCase();
    const names = query ? [...genes.keys()].filter((name) => name.includes(query)) : [];
    names.sort((a, b) => a.indexOf(query) - b.indexOf(query) || a.length - b.length);
    const matches = [...new Set(names.slice(0, 12).map((name) => genes.get(name)))];
    const spelling = (gene) => gene.names.find((name) => name.toLowerCase().includes(query));
    $("matches").replaceChildren(...matches.map((gene) => new Option(spelling(gene))));
    const exact = data.genes.find((gene) => gene.names.includes(typed)) ?? genes.get(query);
    const found = exact ?? (isFinal && matches.length === 1 ? matches[0] : undefined);
    const isAbsent = query && !found && (isFinal || !matches.length);
    $("status").textContent = isAbsent ? `${typed} is not in this report. If the data has it, run isotherm again with --genes ${typed}.` : "";
    if (found) show(found);
  }

  $("coloring").append(Object.assign(new Option("The search below", ""), { hidden: true }));
  for (const group of new Set(data.layers.map((layer) => layer.group))) {
    const options = Object.assign(element("optgroup"), { label: group });
    const members = data.layers.filter((layer) => layer.group === group);
    options.append(...members.map((layer) => new Option(layer.name, layer.key)));
    $("coloring").append(options);
  }
  const layerOf = (key) => data.layers.find((layer) => layer.key === key);
  $("coloring").onchange = () => show(layerOf($("coloring").value));
  $("search").oninput = () => search(false);
  $("search").onkeydown = (event) => event.key === "Enter" && search(true);
  for (const button of document.querySelectorAll("[data-gene], [data-layer]")) {
    const { gene, layer, level } = button.dataset;
    button.onclick = () => {
      if (layer) {
        show(layerOf(layer) ?? data.layers[0], level);
      } else {
        $("search").value = gene;
        search(true);
      }
      $("map-section").scrollIntoView();
    };
  }

  await show(layerOf(data.first) ?? data.layers[0]);
  $("map").on("plotly_unhover", () => ($("tip").hidden = true));
  $("map").on("plotly_hover", ({ points: [point], event }) => {
    const cell = current.groups?.[point.curveNumber][point.pointIndex];
    if (cell === undefined) return;
    const lines = new Set([`${current.layer.name}: ${current.coloring.describe(current.codes[cell])}`]);
    lines.add(`Cluster: ${data.layers[0].levels[clusters[cell]]}`);
    const [box, tip] = [$("map").getBoundingClientRect(), $("tip")];
    Object.assign(tip, { textContent: [...lines].join("\n"), hidden: false });
    tip.style.left = `${Math.min(event.clientX - box.left + 14, box.width - tip.offsetWidth - 4)}px`;
    tip.style.top = `${Math.min(event.clientY - box.top + 14, box.height - tip.offsetHeight - 4)}px`;
  });
})();
