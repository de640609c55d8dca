// Draws each chart to fit its box, and again when the page changes width.
const NARROWEST_VIEW = 100, NARROWEST_PANEL = 135, PANEL_GAP = 20, AXIS_ROOM = 60, LEGEND_SYMBOL = 28;

// Returns the views whose width is ours to choose, and how many of them sit side by side.
function flexibleViews(spec, room) {
  let views = spec.vconcat ?? [spec], across = 1;
  if (spec.facet?.field) {
    const narrowest = spec.usermeta?.narrowestPanel ?? NARROWEST_PANEL;
    const most = Math.max(1, Math.floor((room - AXIS_ROOM) / narrowest));
    const wanted = spec.columns ?? most;
    across = Math.min(wanted, most);
    if (wanted % across && wanted % 2 === 0 && across > 2) across = 2;  // keep rows aligned
    spec.columns = across;
    views = [spec.spec];
  }
  const flexible = view => (view.mark || view.layer) && (view.width ?? "container") === "container";
  return [views.filter(flexible), across];
}

// Returns how many columns make the legends at the top fit, or 0 if they fit as they are.
function legendColumns(box) {
  const rectangles = selector => [...box.querySelectorAll(selector)].map(e => e.getBoundingClientRect());
  const edge = box.getBoundingClientRect().right;
  const wide = rectangles(".role-legend").find(legend => legend.right > edge && legend.left < edge);
  if (!wide) return 0;
  const longest = Math.max(...rectangles(".role-legend-label text").map(label => label.width), 0);
  return Math.max(1, Math.floor((edge - wide.left) / (longest + LEGEND_SYMBOL)));
}

async function draw(box) {
  const room = box.clientWidth;
  const spec = JSON.parse(box.querySelector("script").textContent);
  const [views, across] = flexibleViews(spec, room);
  const render = async width => {
    for (const view of views) view.width = Math.floor(Math.max(width, NARROWEST_VIEW));
    box.drawn?.finalize();
    const options = {actions: false, renderer: "svg", tooltip: () => {}};
    box.drawn = await vegaEmbed(box.firstElementChild, spec, options);
    addTooltips(box.drawn.view, box.querySelector("svg"));
    return box.querySelector("svg").width.baseVal.value - room;
  };
  // Axes and legends take room that is known only once they are drawn.
  const width = (room - AXIS_ROOM - PANEL_GAP * (across - 1)) / across;
  let excess = await render(width);
  const columns = legendColumns(box);
  if (columns) {
    spec.config.legend.columns = columns;
    excess = await render(width);
  }
  if (views.length && (excess > 0 || excess < -AXIS_ROOM)) {
    await render(width - (excess + 4) / across);
  }
}

let drawnWidth, drawing = Promise.resolve();
new ResizeObserver(() => {
  if (document.body.clientWidth === drawnWidth) return;
  const width = drawnWidth = document.body.clientWidth;
  delete document.body.dataset.drawn;
  drawing = drawing.then(async () => {
    for (const box of document.querySelectorAll(".chart")) {
      if (width !== drawnWidth) return;
      await draw(box).catch(error => console.error(error));
    }
    document.body.dataset.drawn = "";
  });
}).observe(document.body);
