"""The gallery's SQL schema in each format version, and the migration to the current one."""

import sqlite3
from pathlib import Path

import numpy as np

from visionsub.errors import GalleryError
from visionsub.faces.alignment import get_inner_region, make_unaligned_crop
from visionsub.faces.gallery_blobs import decode_crop
from visionsub.faces.names import make_name_key

APPLICATION_ID = b"VSFG"  # "visionsub face gallery", at byte 68 of the SQLite header
FORMAT_VERSION = 2
# Files are compared with these statements character by character, so they never change.
SCHEMAS = {
    0: (),  # a new file
    1: (
        """CREATE TABLE people (
        key TEXT PRIMARY KEY NOT NULL,
        name TEXT NOT NULL,
        model TEXT,
        descriptor_sum BLOB
    )""",
        """CREATE TABLE photos (
        person TEXT NOT NULL REFERENCES people ON UPDATE CASCADE ON DELETE CASCADE,
        digest BLOB NOT NULL,
        crop BLOB NOT NULL,
        PRIMARY KEY (person, digest)
    )""",
    ),
    2: (
        "CREATE TABLE people (key TEXT PRIMARY KEY NOT NULL, name TEXT NOT NULL)",
        """CREATE TABLE photos (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        person TEXT NOT NULL REFERENCES people ON UPDATE CASCADE ON DELETE CASCADE,
        digest BLOB NOT NULL,
        source TEXT,
        is_aligned INTEGER NOT NULL,
        crop BLOB NOT NULL
    )""",
        "CREATE INDEX photos_by_person ON photos (person, digest)",
        "CREATE INDEX photos_by_digest ON photos (digest)",
        """CREATE TABLE descriptor_sums (
        person TEXT NOT NULL REFERENCES people ON UPDATE CASCADE ON DELETE CASCADE,
        model TEXT NOT NULL,
        descriptor_sum BLOB NOT NULL,
        PRIMARY KEY (person, model)
    )""",
        "CREATE TABLE calibrations (network TEXT PRIMARY KEY NOT NULL, statistics BLOB NOT NULL)",
    ),
}


def make_corruption_error(path: Path) -> GalleryError:
    """Return the error for a gallery with invalid content."""
    return GalleryError(f"the gallery {path} is damaged; restore a copy, or enroll into a new file")


def check_schema(database: sqlite3.Connection, path: Path) -> int:
    """Return the format version, after verifying that the schema is exactly that version's."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise GalleryError(f"the gallery {path} has the newer format {version}; upgrade visionsub")
    # An exact match also excludes triggers and views, which would run as part of our queries.
    statements = database.execute(
        "SELECT sql FROM sqlite_master WHERE sql NOT NULL "
        "AND NOT (type = 'table' AND name GLOB 'sqlite_*')"
    )
    if version not in SCHEMAS or {sql for (sql,) in statements} != set(SCHEMAS[version]):
        raise make_corruption_error(path)
    return int(version)


def upgrade_schema(database: sqlite3.Connection, path: Path) -> None:
    """Create the tables of a new gallery, or migrate an older one, in one transaction."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        if (version := check_schema(database, path)) == FORMAT_VERSION:
            return  # another process was first
        if version == 1:
            database.execute("ALTER TABLE people RENAME TO old_people")
            database.execute("ALTER TABLE photos RENAME TO old_photos")
        for statement in SCHEMAS[FORMAT_VERSION]:
            database.execute(statement)
        if version == 1:
            _migrate_version_1(database, path)
        database.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def move_photos(database: sqlite3.Connection, source_key: str, target_key: str) -> None:
    """Give the photos of one person to another, who keeps one copy of those that both have."""
    database.execute(
        "UPDATE photos SET person = :target WHERE person = :source AND NOT EXISTS ("
        "SELECT 1 FROM photos AS other "
        "WHERE other.person = :target AND other.digest = photos.digest AND other.crop = photos.crop"
        ")",
        {"source": source_key, "target": target_key},
    )
    database.execute("DELETE FROM people WHERE key = ?", [source_key])
    database.execute("DELETE FROM descriptor_sums WHERE person = ?", [target_key])


def _migrate_version_1(database: sqlite3.Connection, path: Path) -> None:
    """Copy all people and photos. The descriptor sums are a cache, and are recomputed on use."""
    database.execute("INSERT INTO people SELECT key, name FROM old_people")
    for person, digest, blob in database.execute("SELECT * FROM old_photos ORDER BY rowid"):
        database.execute(
            "INSERT INTO photos (person, digest, is_aligned, crop) VALUES (?, ?, ?, ?)",
            [person, digest, not _has_replicated_margin(blob), blob],
        )
    database.execute("DROP TABLE old_photos")
    database.execute("DROP TABLE old_people")
    for old_key, name in database.execute("SELECT key, name FROM people").fetchall():
        if not (isinstance(name, str) and name.strip()):
            raise make_corruption_error(path)
        if name != name.strip():
            key = make_name_key(name)
            database.execute("INSERT OR IGNORE INTO people VALUES (?, ?)", [key, name.strip()])
            move_photos(database, old_key, key)


def _has_replicated_margin(blob: object) -> bool:
    """Format 1 has no `is_aligned` column, and this margin is what marks an unaligned crop."""
    crop = decode_crop(blob)
    return crop is not None and np.array_equal(crop, make_unaligned_crop(get_inner_region(crop)))
