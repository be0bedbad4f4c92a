// What all parts of the page are made of. All text goes in as text nodes, and nothing is ever
// parsed as HTML.
const ANSWER_TIMEOUT_MS = 8000;
const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];

const drawn = new Map(); // for each part of the page, the data that it shows
let daemonAheadMs = 0;

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat(3).filter(Boolean));
  return element;
}

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const joined = (...parts) =>
  parts.filter(Boolean).flatMap((part) => [" · ", part]).slice(1).flat();

// A price is exact. An amount has cents, and two figures however small it is.
export const price = (value, most = 6) =>
  value.toLocaleString("en", {minimumFractionDigits: 2, maximumFractionDigits: most});
export const money = (value) =>
  price(value, value > 0 ? Math.min(Math.max(1 - Math.floor(Math.log10(value)), 2), 6) : 2);

export const badge = (tone, text) => make("span", `badge ${tone}`, text);
export const aside = (...parts) => make("p", "muted small", joined(...parts));
export const notice = (tone, lead, ...text) =>
  make("p", `notice ${tone}`, make("strong", "", lead), " ", ...text);
export const more = (count, noun, command) =>
  count > 0 && aside(`${counted(count, `more ${noun}`)}: see “freshet ${command}”.`);
export const swatch = (fill, text) => make("li", "", make("i", `fill-${fill}`), text);

export function bar(shares) {
  return make("div", "bar", shares.filter(([, size]) => size > 0).map(([fill, size]) => {
    const part = make("span", `fill-${fill}`);
    part.style.flexGrow = size / sum(shares.map(([, each]) => each));
    return part;
  }));
}

// Times

function duration(ms) {
  const seconds = Math.round(Math.abs(ms) / 1000);
  if (seconds < 60) return `${seconds} s`;
  const large = seconds >= 86400 - 30 ? 0 : 1;
  const [[name, size], [smallName, smallSize]] = UNITS.slice(large);
  const rounded = Math.round(seconds / smallSize) * smallSize;
  return [[Math.floor(rounded / size), name], [rounded % size / smallSize, smallName]]
    .filter(([count]) => count > 0).map((pair) => pair.join(" ")).join(" ");
}

// Distances go by the daemon's clock, since a viewer's may be wrong.
export function setDaemonTime(time) {
  daemonAheadMs = Date.parse(time) - Date.now();
}

function relative(time) {
  const ahead = Date.parse(time) - Date.now() - daemonAheadMs;
  return ahead >= 500 ? `in ${duration(ahead)}` : `${duration(ahead)} ago`;
}

export const timeOfDay = (time) =>
  new Date(time).toLocaleTimeString([], {hour: "2-digit", minute: "2-digit", hourCycle: "h23"});
export const dayAndTime = (time) => new Date(time).toLocaleString([], {month: "short",
  day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short"});

export function when(time) {
  const element = make("time", "", relative(time));
  element.dateTime = time;
  element.title = dayAndTime(time);
  return element;
}

export const exactly = (time) => [dayAndTime(time), " (", when(time), ")"];
export const lastRead = (name, {read}) =>
  read ? [`${name} was last read `, when(read)] : [`${name} has never been read`];

export function renewTimes() {
  for (const element of document.querySelectorAll("time")) {
    const text = relative(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

// Drawing

// A part whose data is the same is left alone, so that its text can be selected.
export function draw(id, build, ...data) {
  const shown = JSON.stringify(data);
  if (drawn.get(id) === shown) return;
  const part = byId(id);
  const content = [build(...data)].flat(3).filter(Boolean);
  (part.tagName === "SECTION" ? part.lastElementChild : part).replaceChildren(...content);
  part.hidden = content.length === 0;
  drawn.set(id, shown);
}

// Throws the daemon's own line if it refuses.
export async function ask(url) {
  const reply = await fetch(url, {signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS)});
  if (!reply.ok) throw new Error((await reply.text()).trim(), {cause: reply.status});
  return reply.json();
}
