"""Records of a given size and shape, made by MySQL from fixed seeds."""

from benchmarks.rig import numbers
from onceward.jobs.flush.settings import FlushSql

# The export's own join, with the bare columns and no JSON.
BARE_COLUMNS = (
    "SELECT panos.id, panos.name, longitude, latitude, altitude, heading, captured_at, "
    "captures.id, captures.name, capture_types.name\nFROM "
) + FlushSql().export.rpartition("\nFROM ")[2]
# What `flush_by_hand` reads.
PEER_VARIABLES = {"PANOS_QUERY": BARE_COLUMNS.replace(":id", "%(id)s")}

# Each pano's name, altitude and time, and how many panos share a capture.
SHAPES = {
    "usual": (
        "CONCAT('Pano ', i)",
        "RAND(3) * 90",
        "TIMESTAMP '2026-01-01 00:00:00' + INTERVAL i SECOND",
        500,
    ),
    "sparse": ("NULL", "NULL", "NULL", 10),
    "long names": (
        """CONCAT(REPEAT('서울 "로비" ', 1 + i MOD 20), i)""",
        "i MOD 40",
        "NOW(6)",
        5000,
    ),
}


def add_record(rig, record, count, shape="usual"):
    name, altitude, taken, per_capture = SHAPES[shape]
    first = record * 10_000_000
    # As on a database server: with the default 128 MB, large records would measure the disk.
    rig.sql("SET GLOBAL innodb_buffer_pool_size = 3 * 1024 * 1024 * 1024")
    rig.sql("SET cte_max_recursion_depth = 10000000")
    rig.sql("INSERT IGNORE INTO teams (id, domain) VALUES (1, 'example.com')")
    rig.sql("INSERT IGNORE INTO capture_types VALUES (1, '360 video')")
    rig.sql(f"INSERT INTO records (id, team_id) VALUES ({record}, 1)")
    rig.sql(
        "INSERT INTO captures (id, record_id, capture_type_id, name, published_at) "
        f"SELECT {first} + i, {record}, 1, CONCAT('Floor ', i), NOW() "
        f"FROM {numbers(count // per_capture + 1)}"
    )
    rig.sql(
        "INSERT INTO panos (record_id, capture_id, name, latitude, longitude, altitude, heading, "
        f"captured_at, published_at) SELECT {record}, {first} + 1 + i DIV {per_capture}, {name}, "
        f"37 + RAND(1), 127 + RAND(2), {altitude}, RAND(4) * 360, {taken}, NOW() "
        f"FROM {numbers(count)}"
    )
    rig.sql("ANALYZE TABLE panos, captures")
