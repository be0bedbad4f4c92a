// Draws page.json. All of its text goes in as text nodes, and nothing is ever parsed as HTML.
const REFRESH_MS = 3000;
const ANSWER_TIMEOUT_MS = 8000;
const NODE_STATES = ["busy", "idle", "booting", "blocked", "down", "unknown", "off"];
const POOL_TONES = {ok: "good", held: "bad", unavailable: "bad"};
const NEARLY_SPENT = 0.9;

const drawn = new Map(); // for each part of the page, the data that it shows
let last = null; // the last answer: its data, and when it came by this browser's clock
let silent = false;

// Pieces

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const money = (value) =>
  value.toLocaleString("en", {minimumFractionDigits: 2, maximumFractionDigits: 2});
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const joined = (...parts) => parts.filter(Boolean).flatMap((part) => [" · ", part]).slice(1).flat();
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const timeOfDay = (time) =>
  new Date(time).toLocaleTimeString([], {hour: "2-digit", minute: "2-digit", hourCycle: "h23"});

const badge = (tone, text) => make("span", `badge ${tone}`, text);
const aside = (...parts) => make("p", "muted small", joined(...parts));
const notice = (tone, lead, ...text) =>
  make("p", `notice ${tone}`, make("strong", "", lead), " ", ...text);
const more = (count, noun, command) =>
  count > 0 && aside(`${counted(count, `more ${noun}`)}: see “freshet ${command}”.`);
const swatch = (fill, text) => make("li", "", make("i", `fill-${fill}`), text);

function bar(shares) {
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
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

// By the daemon's clock, since a viewer's may be wrong.
function relative(time) {
  const ahead = Date.parse(time) - Date.parse(last.data.time) - (Date.now() - last.arrived);
  return ahead >= 500 ? `in ${duration(ahead)}` : `${duration(ahead)} ago`;
}

function when(time) {
  const element = make("time", "", relative(time));
  element.dateTime = time;
  element.title = new Date(time).toLocaleString();
  return element;
}

// The parts of the page

function notices(data) {
  return [
    data.storage_failing && notice("bad", "The database cannot be written.",
      "Nothing is launched or started until that is mended."),
    data.stale_reasons.map((reason) => notice("bad", "Out of date:", reason)),
    data.paused && notice("warn", "Paused.", "Nothing is launched until “freshet unpause”."),
    data.observing && notice("warn", "Observing.", "freshetd decides, and changes nothing."),
    data.warnings.map((warning) => notice("warn", "Warning:", warning)),
  ];
}

function tile(id, title, figure, unit, meter, note) {
  const element = make("div", "tile", make("h2", "", title),
    make("p", "figure", make("strong", "", figure), " ", make("span", "muted", unit)),
    meter, aside(note));
  element.id = id;
  return element;
}

function capTile(id, title, spent, cap, note) {
  if (cap === null) return tile(id, title, money(spent), "no cap", null, note);
  const fill = spent >= cap ? "down" : spent >= NEARLY_SPENT * cap ? "blocked" : "busy";
  const meter = bar([[fill, spent], ["off", cap - spent]]);
  return tile(id, title, money(spent), `of ${money(cap)}`, meter, note);
}

function moneyTiles({budget, instances, unpriced_instances: unpriced}) {
  const over = budget.month_overrun > 0 ? `, ${money(budget.month_overrun)} over` : "";
  return [
    capTile("hour", "Spending per hour", budget.committed_per_hour, budget.per_hour,
      counted(instances, "instance") + (unpriced ? `, ${number(unpriced)} with no price` : "")),
    capTile("month", "Spent this month", budget.month_spent, budget.per_month,
      `Heading for ${money(budget.month_forecast)}${over}`),
  ];
}

const nodeBar = (counts) => bar(NODE_STATES.map((state) => [state, counts[state]]));

function useTile(id, title, used, all) {
  return tile(id, title, number(used), `of ${number(all)}`,
    bar([["busy", used], ["off", all - used]]), `${number(all - used)} free`);
}

function jobCounts({slurm, queue}) {
  const others = slurm?.outside_queue;
  return {
    waiting: (others ? others.pending + others.booting : 0) + (queue?.pending ?? 0),
    running: (others?.running ?? 0) + (queue?.running ?? 0),
  };
}

function tiles(data) {
  const {node_totals: nodes, queue} = data;
  const jobs = jobCounts(data);
  return [
    data.nodeset_count > 0 && [
      moneyTiles(data),
      tile("nodes", "Nodes up", number(nodes.busy + nodes.idle), `of ${number(nodes.nodes)}`,
        nodeBar(nodes), `${number(nodes.booting)} booting`),
    ].flat(),
    queue?.gpus > 0 && useTile("gpus-used", "GPUs in use", queue.gpus_in_use, queue.gpus),
    queue && useTile("cpus-used", "CPUs in use", queue.cpus_in_use, queue.cpus),
    tile("jobs", "Jobs", number(jobs.waiting), "waiting", null, `${number(jobs.running)} running`),
  ];
}

function poolRow(pool) {
  const state = pool.cause === "none" ? pool.state : `${pool.state}: ${pool.cause}`;
  return make("li", "pool",
    make("p", "line", make("span", "", pool.name), badge(POOL_TONES[pool.state] ?? "warn", state),
      make("span", "end muted small", joined(pool.cloud, counted(pool.instances, "instance"),
        pool.price !== null && `${money(pool.price)}/h each`))),
    pool.summary && make("p", "", joined(capitalised(pool.summary),
      pool.since && ["began ", when(pool.since)],
      pool.next_try && ["next try ", when(pool.next_try)])),
    pool.code && aside([pool.code, pool.message].filter(Boolean).join(": ")));
}

function nodesetRow(nodeset) {
  const present = NODE_STATES.filter((state) => nodeset[state] > 0);
  return make("li", "nodeset",
    make("div", "line", make("h3", "", nodeset.name), make("ul", "end key small",
      present.map((state) => swatch(state, `${number(nodeset[state])} ${state}`)))),
    nodeBar(nodeset), make("ul", "", nodeset.pools.map(poolRow)));
}

function nodesets(shown, count) {
  return count > 0 && [make("ul", "rows", shown.map(nodesetRow)),
    more(count - shown.length, "nodeset", "status")];
}

function device(gpu, drained) {
  const others = gpu.jobs?.length > 1 && `${gpu.jobs.length - 1} more`;
  const outsider = gpu.outside?.[0];
  const plain = !gpu.job && !outsider && (gpu.held ? "in use" : !drained && "free");
  const holder = joined(gpu.job, gpu.user, others, outsider && "outside the queue", outsider?.user,
    plain, drained && "drained");
  const element = make("li", gpu.held ? "device held" : "device muted",
    aside(`GPU ${gpu.index}`, gpu.model), make("p", "", holder), gpu.name && aside(gpu.name));
  element.title = [...element.children].map((line) => line.textContent).join("\n");
  return element;
}

function gpus(shown, count, allDrained) {
  const nodes = [...new Set(shown?.map((gpu) => gpu.node))];
  return count > 0 && [
    make("ul", "rows", nodes.map((node) => make("li", "", make("h3", "", node),
      make("ul", "devices", shown.filter((gpu) => gpu.node === node)
        .map((gpu) => device(gpu, allDrained || gpu.drained)))))),
    more(count - shown.length, "GPU", "status --json"),
  ];
}

function jobRow(job) {
  const waitsForCloud = job.nodeset && job.cause !== "booting";
  const tone = job.who_must_act !== "nobody" ? "bad" : waitsForCloud ? "warn" : "";
  return make("li", "job",
    make("p", "line", make("strong", "", job.job), job.name && make("span", "", job.name),
      job.cause !== "none" && badge(tone, job.cause),
      make("span", "end muted small",
        joined(job.user, job.partition && `partition ${job.partition}`,
          job.nodes && counted(job.nodes, "node"), job.count > 1 && counted(job.count, "task")))),
    make("p", "", job.summary),
    job.expected_start && aside(["Expected to start ", when(job.expected_start)]),
    job.who_must_act !== "nobody" && aside(`The ${job.who_must_act} must act.`));
}

function waiting(shown, count, isPrivate) {
  if (count === 0) return make("p", "muted", "No job is waiting.");
  const hidden = count - sum(shown.map((job) => job.count ?? 1));
  return [make("ul", "rows", shown.map(jobRow)), isPrivate && hidden > 0
    ? aside(`${counted(hidden, "job")} not listed, as Slurm keeps jobs private.`)
    : more(hidden, "job", "why JOB")];
}

function hourColumn(hour, tallest) {
  const kinds = ["launched", "refused"].filter((kind) => hour[kind] > 0);
  const column = make("li", "", kinds.map((kind) => {
    const part = make("span", `fill-${kind}`);
    part.style.height = `${100 * hour[kind] / tallest}%`;
    return part;
  }));
  column.title = column.ariaLabel =
    `${timeOfDay(hour.start)}: ${number(hour.launched)} launched, ${number(hour.refused)} refused`;
  return column;
}

function chart(hours, nodesetCount) {
  const tallest = Math.max(...hours.map((hour) => hour.launched + hour.refused));
  const total = (kind) => swatch(kind, `${number(sum(hours.map((hour) => hour[kind])))} ${kind}`);
  return nodesetCount > 0 && [
    make("div", "line small", make("ul", "key", total("launched"), total("refused")),
      tallest > 0 && make("span", "end muted", `peak ${number(tallest)}/h`)),
    make("ol", "plot", hours.map((hour) => hourColumn(hour, tallest))),
    make("div", "axis muted small",
      hours.filter((_, i) => i % 6 === 0).map((hour) => make("span", "", timeOfDay(hour.start)))),
  ];
}

function events(list) {
  return make("ol", "rows", list.map((event) => make("li", "event",
    make("p", "line small muted",
      event.warning ? badge("warn", event.kind) : make("strong", "", event.kind),
      make("span", "end", when(event.time))),
    make("p", "", event.summary))));
}

const queueNotes = (notes) => notes?.map((note) => aside(`${capitalised(note)}.`));

// Refreshing

// A part whose data is the same is left alone, so that its text can be selected.
function draw(id, build, ...data) {
  const shown = JSON.stringify(data);
  if (drawn.get(id) === shown) return;
  const part = byId(id);
  const content = [build(...data)].flat(3).filter(Boolean);
  (part.tagName === "SECTION" ? part.lastElementChild : part).replaceChildren(...content);
  part.hidden = content.length === 0;
  drawn.set(id, shown);
}

function drawAll(data) {
  const {stale_reasons, warnings, paused, observing, storage_failing} = data;
  const jobs = [...data.slurm?.waiting ?? [], ...data.queue?.waiting ?? []];
  byId("cluster").textContent = data.cluster ?? "";
  byId("about").textContent = `Freshet ${data.version}.` +
    (data.nodeset_count > 0 ? " Money is estimated from the configured prices." : "");
  draw("notices", notices, {stale_reasons, warnings, paused, observing, storage_failing});
  draw("tiles", tiles, data);
  draw("nodesets", nodesets, data.nodesets, data.nodeset_count);
  draw("gpus", gpus, data.queue?.devices, data.queue?.gpus, data.queue?.drained);
  draw("waiting", waiting, jobs, jobCounts(data).waiting, data.private_jobs);
  draw("chart", chart, data.hours, data.nodeset_count);
  draw("events", events, data.events);
  draw("queue-notes", queueNotes, data.queue?.warnings);
}

function silence(since) {
  return since !== false && notice("bad", "freshetd is not answering.",
    since && `This is how things stood at ${new Date(since).toLocaleString()}.`);
}

function drawFreshness() {
  // A tab that was hidden or asleep has old data, though no request has failed.
  const old = !last || Date.now() - last.arrived > REFRESH_MS + ANSWER_TIMEOUT_MS;
  const stale = silent || old || last.data.stale;
  byId("freshness").className = `badge ${stale ? "bad" : "good"}`;
  byId("freshness").textContent = stale ? "Stale" : "Live";
  document.title = joined(stale && "Stale", last?.data.cluster, "Freshet").join("");
  document.body.classList.toggle("silent", silent || old);
  draw("silence", silence, silent && (last?.data.time ?? null));
  for (const element of document.querySelectorAll("time")) {
    const text = relative(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

async function refresh() {
  try {
    const reply = await fetch("page.json", {signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS)});
    if (!reply.ok) throw new Error(`page.json: status ${reply.status}`);
    last = {data: await reply.json(), arrived: Date.now()};
    drawAll(last.data);
    silent = false;
  } catch (error) {
    silent = true;
    console.error(error);
  }
  drawFreshness();
  setTimeout(refreshWhenSeen, REFRESH_MS);
}

function refreshWhenSeen() {
  if (!document.hidden) {
    refresh();
    return;
  }
  document.addEventListener("visibilitychange", refreshWhenSeen, {once: true});
}

setInterval(() => last && drawFreshness(), 1000);
refresh();
