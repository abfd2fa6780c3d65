/** Following the server's background jobs. The polling also detects a stopped server. */

/** @import { Job } from "../types.js" */
/** @import { RequestOptions } from "./api.js" */

import { fetchJson } from "./api.js";
import { coalesceCalls } from "./coalesce.js";

const ACTIVE_INTERVAL_MS = 150;
const IDLE_INTERVAL_MS = 2000;

/** @type {Map<number, Job>} */
const activeJobs = new Map();
/** @type {Set<(job: Job) => void>} */
const listeners = new Set();
let timer = 0;

/** @param {Job} job */
export function isActive(job) {
  return job.state === "queued" || job.state === "running";
}

export function listActiveJobs() {
  return [...activeJobs.values()];
}

/**
 * Call `listener` with each status of an active job, and once with its final one.
 * @param {(job: Job) => void} listener
 */
export function addJobListener(listener) {
  listeners.add(listener);
}

/**
 * Start a job, and resolve with its final status.
 * @param {string} path
 * @param {RequestOptions} [options]
 * @returns {Promise<Job>}
 */
export async function runJob(path, options) {
  /** @type {Job} */
  const started = await fetchJson("POST", path, options);
  return new Promise((resolve) => {
    addJobListener(function handleStatus(job) {
      if (job.id !== started.id || isActive(job)) return;
      listeners.delete(handleStatus);
      resolve(job);
    });
    publishStatus(started);
    pollJobs();
  });
}

/** @param {Job} job */
export function cancelJob(job) {
  return fetchJson("POST", `jobs/${job.id}/cancel`);
}

export const pollJobs = coalesceCalls(async () => {
  clearTimeout(timer);
  /** @type {Job[]} */
  const jobs = await fetchJson("GET", "jobs").catch(() =>
    listActiveJobs().map((job) => ({ ...job, state: "cancelled" })),
  );
  for (const job of jobs) if (isActive(job) || activeJobs.has(job.id)) publishStatus(job);
  timer = setTimeout(pollJobs, activeJobs.size ? ACTIVE_INTERVAL_MS : IDLE_INTERVAL_MS);
});

/** @param {Job} job */
function publishStatus(job) {
  if (isActive(job)) activeJobs.set(job.id, job);
  else activeJobs.delete(job.id);
  for (const listener of listeners) listener(job);
}
