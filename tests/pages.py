"""What a reader would notice on a page, checked in a browser.

Open the page with Playwright at each of `SCREENS`, then ``assert not problems(page)``. Plots are
Matplotlib's SVGs, either inline or as images with a base64 ``data:`` address.
"""

SCREENS = {"phone": {"width": 390, "height": 844}, "laptop": {"width": 1280, "height": 720}}
SMALLEST_TEXT = 11  # pixels

# Every script gets `elements`, which looks inside shadow roots too, and `texts`, which gives
# each visible piece of text with its boxes and its size on the screen.
_HELPERS = """
const elements = root => [...root.querySelectorAll("*")].flatMap(
    e => e.shadowRoot ? [e, ...elements(e.shadowRoot)] : [e]);
const isShown = e => {
    const box = e.getBoundingClientRect();
    return box.width > 1 && box.height > 1
        && e.checkVisibility({opacityProperty: true, visibilityProperty: true});
};
const texts = root => elements(root).filter(isShown).flatMap(e => [...e.childNodes]
    .filter(node => node.nodeType == Node.TEXT_NODE && node.data.trim())
    .map(node => {
        const range = new Range(), matrix = e.getScreenCTM?.() ?? {a: 1, b: 0};
        range.selectNode(node);
        const size = parseFloat(getComputedStyle(e).fontSize) * Math.hypot(matrix.a, matrix.b);
        // A line's box is taller than its letters, so neighbouring lines may overlap a little.
        const slack = Math.abs(matrix.b) > Math.abs(matrix.a) ? [size / 4, 0.5] : [0.5, size / 4];
        const boxes = [...range.getClientRects()];
        return {name: JSON.stringify(node.data.trim()), boxes, size, slack};
    }));
const isInside = (a, b, slack = 1) => a.x >= b.x - slack && a.y >= b.y - slack
    && a.x + a.width <= b.x + b.width + slack && a.y + a.height <= b.y + b.height + slack;
const overlap = (a, b, [across, down] = [1, 1]) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > across
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > down;
const textProblems = (all, frame, smallest) => all.flatMap((text, k) => [
    ...text.size < smallest ? [`${text.name} is ${text.size.toFixed(1)} pixels high`] : [],
    ...text.boxes.every(box => isInside(box, frame)) ? [] : [`${text.name} is cut off`],
    ...all.slice(0, k)
        .filter(other => other.boxes.some(a => text.boxes.some(b => overlap(a, b, text.slack))))
        .map(other => `${text.name} overlaps ${other.name}`),
]);
"""

_PAGE = """
const root = document.documentElement;
const scrolls = e => e.scrollWidth > e.clientWidth + 1
    && (e == root || /auto|scroll/.test(getComputedStyle(e).overflowX));
const screen = {x: -scrollX, y: -1e6, width: root.clientWidth, height: 2e6};
return [
    ...elements(document).filter(e => isShown(e) && scrolls(e))
        .map(e => `<${e.localName} class="${e.className}"> scrolls sideways`),
    ...[...document.images].filter(e => !isInside(e.getBoundingClientRect(), screen))
        .map(e => `the picture "${e.alt}" is cut off`),
    ...textProblems(texts(document), screen, smallest),
];
"""

_PLOTS = """
const plotProblems = svg => {
    const found = textProblems(texts(svg), svg.getBoundingClientRect(), smallest);
    for (const clipped of svg.querySelectorAll("path[clip-path], g[clip-path]")) {
        const frame = svg.querySelector(clipped.getAttribute("clip-path").slice(4, -1) + " rect");
        const box = e => Object.fromEntries(
            ["x", "y", "width", "height"].map(key => [key, +e.getAttribute(key)]));
        const marks = clipped.localName == "path"
            ? [clipped.getBBox()].filter(mark => mark.width || mark.height)
            : [...clipped.querySelectorAll("use")].filter(e => +e.getAttribute("x")).map(box);
        if (!marks.every(mark => isInside(mark, box(frame))))
            found.push(`${clipped.parentNode.id} leaves its axes`);
    }
    for (const legend of svg.querySelectorAll("[id^=legend_]")) {
        const background = legend.closest("[id^=axes_]").querySelector("[id^=patch_]");
        if (overlap(legend.getBoundingClientRect(), background.getBoundingClientRect()))
            found.push("a legend covers the axes");
    }
    return found;
};
// A script cannot look inside an image, so a copy of the same size is measured instead.
const imageProblems = image => {
    const host = document.body.appendChild(document.createElement("div"));
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), c => c.charCodeAt(0));
    const source = new TextDecoder().decode(bytes);
    const parsed = new DOMParser().parseFromString(source, "image/svg+xml");
    const svg = host.attachShadow({mode: "open"}).appendChild(parsed.documentElement);
    host.style.cssText = "all: initial; position: fixed";
    svg.style.cssText = `width: ${image.width}px; height: ${image.height}px`;
    const found = plotProblems(svg).map(problem => `${image.alt}: ${problem}`);
    host.remove();
    return found;
};
const images = [...document.querySelectorAll("img[src^='data:image/svg+xml;base64']")];
await Promise.all(images.map(image => image.decode()));
return [
    ...images.filter(isShown).flatMap(imageProblems),
    ...[...document.querySelectorAll("svg:has([id^=axes_])")].flatMap(plotProblems),
];
"""


def problems(page):
    """A sentence for each fault of the open page; none if it reads well.

    It finds sideways scrolling; text that is small, cut off or under other text, on the page and
    in its plots; data that leaves its axes; and legends over the axes.
    """
    return [
        problem
        for script in (_PAGE, _PLOTS)
        for problem in page.evaluate(f"async smallest => {{{_HELPERS}{script}}}", SMALLEST_TEXT)
    ]
