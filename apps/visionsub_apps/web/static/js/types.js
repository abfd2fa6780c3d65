/** The JSON that the server sends and takes. This module has no code. */

/** @typedef {[number, number]} Point */
/** @typedef {[width: number, height: number]} Size */
/** @typedef {"people" | "video" | "perspective"} FilePageName */
/** @typedef {{id: string, name: string, path: string}} FileReference */
/** @typedef {Record<"ancestors" | "directories" | "files", FileReference[]>} DirectoryListing */

/**
 * @typedef {object} Page
 * @property {() => Promise<void>} refresh Called whenever the page is shown.
 * @property {import("./components/sources.js").SourceControls} [sources] Takes dropped files.
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {FilePageName} page
 * @property {string} title
 * @property {string | null} subject
 * @property {"queued" | "running" | "done" | "cancelled" | "failed"} state
 * @property {number} completed
 * @property {number | null} total
 * @property {{message: string, warnings: string[], download: FileReference | null}} report
 */

/**
 * @typedef {object} FrameMessage
 * @property {"frame"} type
 * @property {Size} size
 * @property {{box: [number, number, number, number], name: string | null, track: number}[]} faces
 * @property {{track: number | null, fraction: number} | null} enrollment
 * @property {EnrollmentCompletion | null} completed_enrollment
 */

/**
 * @typedef {object} EnrollmentCompletion
 * @property {string} name
 * @property {number} added_count
 * @property {string | null} skip_reason
 */

/**
 * @typedef {FrameMessage | {type: "visit"} | {type: "error", message: string}
 *   | {type: "status", is_online: boolean, reason: string | null}} LiveMessage
 */

/**
 * @typedef {object} Visit
 * @property {string} id
 * @property {string} camera
 * @property {string | null} name
 * @property {string} start_time
 * @property {string | null} end_time
 */

/** @typedef {{id: string, photos: string[]}} Face */
/** @typedef {{name: string | null, faces: Face[]}} FaceGroup */

/**
 * @typedef {object} PeopleOverview
 * @property {FaceGroup[]} groups
 * @property {Face[]} removed
 * @property {number} photo_count
 * @property {number} unscanned_count
 * @property {string[]} errors
 */

/**
 * @typedef {object} VideoSettings
 * @property {Point[][]} regions
 * @property {Point[][]} excluded_regions
 * @property {Point[] | null} line
 * @property {string[]} save
 */

/**
 * @typedef {object} VideoResult
 * @property {VideoSettings} settings
 * @property {boolean} is_complete
 * @property {number} frames
 * @property {{start: number, end: number, ids: number[]}[]} events
 * @property {{time: number, id: number, direction: string}[]} crossings
 * @property {Record<string, number> | null} counts
 * @property {Record<string, string> & {overlay: string}} files
 * @property {string[]} warnings
 */

/**
 * @typedef {object} VideoDetails
 * @property {Size} size
 * @property {number | null} duration
 * @property {VideoSettings} settings
 * @property {VideoResult | null} result
 * @property {FileReference[]} clips
 */

/** @typedef {"vertical" | "level" | "wall" | "document" | "angle" | "guides" | "corners"} Method */

/**
 * @typedef {object} PhotoSettings
 * @property {Method} method
 * @property {number} angle
 * @property {Point[][]} guides
 * @property {Point[]} corners
 * @property {number | null} strength
 * @property {string} aspect
 */

/** @typedef {{file: FileReference, turn_deg: number | null, refusal: string | null}} PhotoStatus */
/** @typedef {{size: Size, turn_deg: number, strength: number, corners: Point[] | null}} Warp */

/**
 * @typedef {object} PhotoDetails
 * @property {Size} size
 * @property {PhotoSettings} settings
 * @property {Record<"focal_px" | "roll_deg" | "pitch_deg", number | null>} camera
 * @property {string[]} roles
 * @property {boolean} has_horizon
 */

export {};
