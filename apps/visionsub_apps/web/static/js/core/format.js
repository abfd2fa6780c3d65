/** Text for people. */

/**
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun, pluralNoun = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : pluralNoun}`;
}

/**
 * Capitalize a message of the server, unless it starts with a file name, and end it with a period.
 * @param {string} message
 */
export function formatSentence(message) {
  const text = message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  return /[.?]$/.test(text) ? text : `${text}.`;
}

/**
 * Format a position in a video, such as 1:02.5.
 * @param {number} seconds
 */
export function formatTimestamp(seconds) {
  const text = new Date(Math.round(10 * seconds) * 100).toISOString().slice(14, 21);
  const hours = Math.floor(Math.round(10 * seconds) / 36000);
  return hours ? `${hours}:${text}` : text.replace(/^0/, "");
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  return seconds < 90 ? `${Math.max(1, Math.round(seconds))} s` : `${Math.round(seconds / 60)} min`;
}

/**
 * Format a time, with its date unless that is today.
 * @param {Date} date
 */
export function formatDateTime(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", ...(!isToday && { dateStyle: "medium" }) });
}

/**
 * Decode a file id for display. A name that is not UTF-8 stays encoded.
 * @param {string} fileId
 */
export function formatFileId(fileId) {
  try {
    return decodeURIComponent(fileId);
  } catch {
    return fileId;
  }
}
