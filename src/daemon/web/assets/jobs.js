// The line of waiting jobs, and the search. The address holds what is looked for: ?q=WORDS, or
// ?job=ID in a link to one job.
import {
  aside, ask, badge, byId, capitalised, counted, draw, exactly, joined, lastRead, make, notice,
  number, sum, when,
} from "./pieces.js";

const TYPING_MS = 250;
const ACTORS = {nobody: "nobody", user: "the job's owner", administrator: "an administrator"};
const ABSENCES = {
  "completed": "has completed", "failed": "has failed", "timeout": "ran out of its time",
  "cancelled": "was cancelled", "ended": "has ended",
  "unknown": "is not known here: it ended more than 8 days ago, or never existed",
  "not-in-slurm": "neither waits nor runs in Slurm: it has ended, never existed, or was " +
    "submitted only a moment ago",
  "no-slurm": "is not known here, as freshetd lists only the queue's jobs, such as f7",
  "in-array": "is not listed by itself: it has ended, or is among these tasks of its array",
  "unreadable": "cannot be looked up while Slurm cannot be read",
};

const address = new URLSearchParams(location.search);
const opened = new Set(); // the ids of the rows that are open
const inFull = new Map(); // by id: the whole answer for an open row that came brief
let wanted = ["job", "q"].map((key) => [key, address.get(key)?.trim()]).find(([, text]) => text);
let found = null; // the answer to `wanted`, or {problem}
let page = null; // what page.json says of jobs
let typing = 0;

// One job

function fact(name, ...value) {
  return value.flat().some(Boolean) && [make("dt", "", name), make("dd", "", value)];
}

function facts(job) {
  const waits = job.state === "pending";
  const link = make("a", "", `Link to ${job.job}`);
  link.href = `?job=${encodeURIComponent(job.job)}`;
  const start = job.expected_start ? exactly(job.expected_start) : "not known";
  return [make("dl", "small",
    fact(job.message ? "The cloud says" : "Code",
      [job.code, job.message].filter(Boolean).join(": ")),
    fact("Pool", job.pool && `${job.nodeset}/${job.pool}`),
    fact("Since", job.since && exactly(job.since)),
    fact("Attempts", job.attempts > 0 && number(job.attempts)),
    fact("Next try", job.next_try && exactly(job.next_try)),
    fact("Place in line", job.place && number(job.place),
      job.place_partition && `, in partition ${job.place_partition}`),
    fact("Expected start", job.place && "expected_start" in job && start),
    fact("Blocked by", job.blocked_by),
    fact("Waiting helps", waits && (job.waiting_helps ? "yes" : "no")),
    fact("Who must act", waits && ACTORS[job.who_must_act]),
    fact("Could run on", job.alternative?.option &&
      `${job.alternative.nodeset} nodes, if submitted with ${job.alternative.option}`)),
  aside(link)];
}

function tasks({count, running}) {
  if (count + running <= 1) return null;
  return [count > 0 && `${counted(count, "task")} waiting`,
    running > 0 && `${number(running)} running`].filter(Boolean).join(", ");
}

function headline(job) {
  const waitsForCloud = job.nodeset && job.cause !== "booting";
  const tone = job.who_must_act !== "nobody" ? "bad" : waitsForCloud ? "warn" : "";
  return [
    make("span", "line", make("span", "place muted", job.place && `#${number(job.place)}`),
      make("strong", "", job.job), job.name && make("span", "", job.name),
      job.state === "running" ? badge("good", "running")
        : job.cause !== "none" && badge(tone, job.cause),
      make("span", "end muted small",
        joined(job.user, job.partition && `partition ${job.partition}`,
          job.nodes && counted(job.nodes, "node"), tasks(job)))),
    make("span", "says", job.summary),
    make("span", "says muted small", joined(
      job.expected_start && ["Expected to start ", when(job.expected_start)],
      job.who_must_act !== "nobody" && `The ${job.who_must_act} must act.`)),
  ];
}

function jobRow(job) {
  const summary = make("summary", "", headline(job));
  const details = make("details", "", summary, facts(job));
  summary.id = `job-${job.job}`;
  details.open = opened.has(job.job);
  summary.addEventListener("click", () => {
    if (!opened.delete(job.job)) opened.add(job.job);
    fillOpenRows().then(drawJobs);
  });
  return make("li", "job", details);
}

// The lists

function list(title, part, advice) {
  if (!part?.jobs.length) return null;
  const counts = part.jobs.map((job) => job.count + (part.running ? job.running : 0));
  const unlisted = part.waiting + part.running - sum(counts);
  return [title && make("h3", "", title), make("ol", "rows", part.jobs.map(jobRow)),
    unlisted > 0 && aside(`${counted(unlisted, "more job")}: ${advice}.`)];
}

function lists({slurm, queue}, advice) {
  const both = slurm?.jobs.length > 0 && queue?.jobs.length > 0;
  return [list(both && "In Slurm", slurm, advice), list(both && "In the queue", queue, advice)]
    .flat().filter(Boolean);
}

const plainly = (...text) => make("p", "muted", text);
const unknown = (unread) => unread && notice("unknown", "Slurm's jobs are unknown.",
  lastRead("Slurm", unread), ". Any of them below are as they stood then.");

function line({slurm, queue, unread}) {
  const rows = lists({slurm, queue}, "find yours with the search");
  return [unknown(unread), rows, rows.length === 0 && !unread && plainly("No job is waiting.")];
}

function results(answer, unread) {
  if (!answer) return plainly("Searching…");
  if (answer.problem) return notice("warn", "No answer:", answer.problem);
  const {missing} = answer;
  const rows = lists(answer, "add a word to narrow the search");
  return [unknown(unread),
    missing && make("p", "missing", `Job ${missing.job} ${ABSENCES[missing.state]}`,
      missing.ended && [", on ", exactly(missing.ended)], "."),
    rows, rows.length === 0 && !missing && plainly("No job that is known to wait or run matches.")];
}

function privately({slurm, queue, unread}, asked) {
  const count = (slurm?.waiting ?? 0) + (queue?.waiting ?? 0);
  return [unknown(unread),
    (count > 0 || !unread) && plainly(count === 0 ? "No job is waiting."
      : `${counted(count, "job")} not listed, as Slurm keeps jobs private.`),
    asked && plainly("No job can be looked up here, as Slurm keeps jobs private."),
    (asked || count > 0) && plainly("Ask “freshet why” about your own.")];
}

const withFullRows = (part) => part && {...part,
  jobs: part.jobs.map((job) => job.brief && inFull.get(job.job) || job)};
const inSight = () => wanted ? found : page;

function drawJobs() {
  if (!page) return;
  const focused = document.activeElement.id;
  const shown = inSight() && {...inSight(), queue: withFullRows(inSight().queue)};
  byId("search").hidden = page.isPrivate;
  byId("all-jobs").hidden = !wanted;
  byId("jobs-title").textContent = wanted ? "Jobs found" : "Waiting jobs";
  if (page.isPrivate) draw("job-list", privately, page, Boolean(wanted));
  else if (wanted) draw("job-list", results, shown, page.unread);
  else draw("job-list", line, shown);
  if (focused.startsWith("job-")) byId(focused)?.focus({preventScroll: true});
}

// Asking

const askFor = (pair) => ask(`jobs.json?${new URLSearchParams([pair])}`);

// A row that cannot be filled stays brief, and is tried again at the next refresh.
async function fillOpenRows() {
  const rows = inSight()?.queue?.jobs.filter((job) => job.brief && opened.has(job.job)) ?? [];
  const answers = await Promise.allSettled(rows.map((job) => askFor(["job", job.job])));
  inFull.clear();
  rows.forEach((job, i) => inFull.set(job.job, answers[i].value?.queue?.jobs[0]));
}

async function search() {
  const asked = wanted;
  if (asked && !page?.isPrivate) {
    const answer = await askFor(asked).catch((error) => error.cause
      ? {problem: `${capitalised(error.message)}.`} : found ?? {problem: "freshetd is silent."});
    if (asked !== wanted) return;
    const rows = [...answer.slurm?.jobs ?? [], ...answer.queue?.jobs ?? []];
    if (!found && rows.length === 1) opened.add(rows[0].job);
    found = answer;
  }
  await fillOpenRows();
  drawJobs();
}

function searchForTyped() {
  const text = byId("search").value.trim();
  wanted = text ? ["q", text] : undefined;
  found = null;
  history.replaceState(null, "", wanted ? `?${new URLSearchParams([wanted])}` : location.pathname);
  search();
}

// Each of `slurm` and `queue` is null, or as jobs.json has it.
export async function showJobs(slurm, queue, unread, isPrivate) {
  page = {slurm, queue, unread, isPrivate};
  if (isPrivate) found = null;
  byId("waiting").hidden = false;
  drawJobs();
  await search();
}

byId("search").value = wanted?.[1] ?? "";
byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(searchForTyped, TYPING_MS);
});
