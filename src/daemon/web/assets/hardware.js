// Nodes, pools and GPUs, and the instances that need a look.
import {
  aside, badge, bar, capitalised, counted, dayAndTime, exactly, joined, lastRead, make, more,
  number, price, sum, swatch, when,
} from "./pieces.js";

const NODE_STATES = ["busy", "idle", "booting", "blocked", "down", "unknown", "off"];
const POOL_TONES = {ok: "good", held: "bad", unavailable: "bad", unknown: ""};
const SUPPLIES = {
  up: ["good", "up"], booting: ["", "booting"], launchable: ["", "can be launched"],
  refused: ["warn", "cannot be launched now"], out: ["bad", "out of service"],
};
const ENDINGS = {
  spot: "The cloud takes the spot instance back",
  maintenance: "The cloud takes the instance down for maintenance",
  reservation: "The reservation ends",
};

// `unread` has when Slurm and each cloud were last read, for only those that cannot be read now.

export const nodeBar = (counts, unread) =>
  bar(unread.slurm ? [["unknown", 1]] : NODE_STATES.map((state) => [state, counts[state]]));

function poolRow(pool, unread) {
  const cloud = Object.hasOwn(unread.clouds, pool.cloud) && unread.clouds[pool.cloud];
  const state = pool.state === "ok" && (cloud || unread.slurm) ? "unknown" : pool.state;
  return make("li", "pool",
    make("p", "line", make("span", "", pool.name),
      badge(POOL_TONES[state] ?? "warn", pool.cause === "none" ? state : `${state}: ${pool.cause}`),
      make("span", "end muted small", joined(pool.cloud, counted(pool.instances, "instance"),
        pool.price !== null && `${price(pool.price)}/h each`))),
    cloud && aside(lastRead(pool.cloud, cloud)),
    pool.summary && make("p", "", joined(capitalised(pool.summary),
      pool.since && ["began ", when(pool.since)],
      pool.next_try && ["next try ", when(pool.next_try)])),
    pool.code && aside([pool.code, pool.message].filter(Boolean).join(": ")));
}

function nodesetRow(nodeset, unread) {
  const present = NODE_STATES.filter((state) => nodeset[state] > 0);
  const words = (state) => `${number(nodeset[state])} ${state}`;
  const key = unread.slurm ? swatch("unknown", `${number(nodeset.nodes)} unknown`)
    : present.map((state) => swatch(state, words(state)));
  return make("li", "nodeset",
    make("div", "line", make("h3", "", nodeset.name), make("ul", "end key small", key)),
    nodeBar(nodeset, unread),
    unread.slurm && nodeset.unknown < nodeset.nodes &&
      aside(`When last read: ${present.map(words).join(", ")}`),
    make("ul", "", nodeset.pools.map((pool) => poolRow(pool, unread))));
}

export function nodesets(shown, count, unread) {
  return count > 0 && [unread.slurm && aside(lastRead("Slurm", unread.slurm)),
    make("ul", "rows", shown.map((nodeset) => nodesetRow(nodeset, unread))),
    more(count - shown.length, "nodeset", "status")];
}

// GPUs

const size = (mib) => mib < 1024 ? `${mib}M` : `${number(Math.round(mib / 102.4) / 10)}G`;

function holder(job) {
  const link = make("a", "", job.job);
  link.href = `?job=${encodeURIComponent(job.job)}`;
  return make("li", "holder", make("p", "", joined(link, job.user)),
    job.name && make("p", "small", job.name),
    aside(job.gpus && counted(job.gpus, "GPU"), job.memory_mib && size(job.memory_mib),
      job.since && `since ${dayAndTime(job.since)}`));
}

const outsider = (process) => make("li", "holder",
  make("p", "", joined(process.job ? `${process.job}, not given to it` : "outside the queue",
    process.user)),
  process.memory_mib && aside(size(process.memory_mib)));

function device(gpu, drained) {
  const holders = [...gpu.jobs.map(holder), ...gpu.outside.map(outsider)];
  const unlisted = gpu.holder_count - holders.length;
  const shared = gpu.shared_mib > 0 && aside(`shared: ${size(gpu.shared_mib)}` +
    (gpu.shareable_mib ? ` of ${size(gpu.shareable_mib)}` : ""));
  const words = joined(unlisted > 0 && (holders.length ? `${unlisted} more` : "in use"),
    drained ? "drained" : !gpu.held && "free");
  return make("li", gpu.held ? "device held" : "device muted", aside(`GPU ${gpu.index}`, gpu.model),
    shared, make("ul", "", holders), make("p", "", words));
}

function localGpus({devices, gpus: count, drained}) {
  const nodes = [...new Set(devices.map((gpu) => gpu.node))];
  return [
    make("ul", "rows", nodes.map((node) => make("li", "", make("h3", "", node),
      make("ul", "devices", devices.filter((gpu) => gpu.node === node)
        .map((gpu) => device(gpu, drained || gpu.drained)))))),
    more(count - devices.length, "GPU", "status --json"),
  ];
}

function gpuNodeRow(row, unread) {
  const unlisted = row.gpus_in_use - row.gpus_of_others - sum(row.jobs.map((job) => job.gpus));
  return make("li", "gpu-node",
    make("div", "line", make("h3", "", row.nodes),
      badge(...unread.slurm ? ["", "unknown"] : SUPPLIES[row.state]),
      make("span", "end muted small", joined(row.gres, row.gpus_in_use > 0
        ? `${number(row.gpus_in_use)} of ${number(row.gpus)} in use` : counted(row.gpus, "GPU")))),
    row.state === "refused" && row.next_try && aside(["Next try ", when(row.next_try)]),
    row.jobs.length > 0 && make("ul", "devices",
      row.jobs.map((job) => make("li", "device held", make("ul", "", holder(job))))),
    aside(unlisted > 0 && `${number(unlisted)} held by jobs that are not listed`,
      row.gpus_of_others > 0 && `${number(row.gpus_of_others)} held by Slurm's other jobs`));
}

export function gpus(queue, unread) {
  if (!queue.gpus) return null;
  if (!queue.on_slurm) return localGpus(queue);
  return [unread.slurm && aside(lastRead("Slurm", unread.slurm), "this is how they stood then"),
    make("ul", "rows", queue.gpu_nodes.map((row) => gpuNodeRow(row, unread))),
    more(queue.gpu_node_count - queue.gpu_nodes.length, "node", "resources")];
}

// Instances that need a look

const heading = (tone, kind, name, end) => make("p", "line", badge(tone, kind),
  make("strong", "", name), end && make("span", "end muted small", end));

function failedBoot(boot) {
  const log = boot.log && make("pre", "small", boot.log.join("\n"));
  return make("li", "failed-boot",
    heading(boot.mended ? "" : "bad", "failed boot", `${boot.nodeset}/${boot.pool}`,
      when(boot.failed)),
    make("p", "", [boot.node, boot.message ?? boot.code].filter(Boolean).join(": ")),
    log,
    aside(boot.code, boot.count > 1 && `${boot.count - 1} more on record`,
      boot.mended && "a later boot went well",
      boot.kept_until && ["kept until ", ...exactly(boot.kept_until)]),
    aside(`An administrator gets the whole log with “freshet console ${
      boot.instance ?? boot.node}”.`));
}

const ending = (each) => make("li", "ending", heading("warn", "notice", each.nodes),
  make("p", "", `${ENDINGS[each.kind]} on `, exactly(each.ends), "."));

const outdated = (each) => make("li", "outdated",
  heading("", "outdated", each.nodes, counted(each.count, "instance")),
  make("p", "", `Changed since the launch: ${Object.keys(each.differences).join(", ")}.`),
  aside(`“freshet roll ${each.nodeset}” replaces them as their jobs end.`));

export function attention(found) {
  if (!found?.count) return null;
  const rows = [...found.endings.map(ending), ...found.failed_boots.map(failedBoot),
    ...found.outdated.map(outdated)];
  return [make("ul", "rows", rows), more(found.count - rows.length, "item", "events")];
}
