/**
 * Wrap `task` so that one run is in flight at most. All calls during a run cause one more run, so
 * a drag sends requests as fast as they are answered, and the last one reflects the final state.
 * @param {() => Promise<void>} task
 * @returns {() => Promise<void>} Resolves once a run that started after the call has ended.
 */
export function coalesceCalls(task) {
  /** @type {Promise<void>} */
  let current = Promise.resolve();
  /** @type {Promise<void> | null} */
  let next = null;
  return () => {
    next ??= current
      .catch(() => {}) // its own caller reports it
      .then(() => {
        next = null;
        return task();
      });
    current = next;
    return next;
  };
}
