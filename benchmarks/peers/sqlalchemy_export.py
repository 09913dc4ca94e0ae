"""The export through SQLAlchemy's `yield_per` on mysqlclient, selecting only the columns needed."""

import json
import os
from pathlib import Path

from sqlalchemy import URL, MetaData, create_engine, select
from sqlalchemy.orm import Session

login = json.loads(os.environ["MYSQL"])
engine = create_engine(
    URL.create("mysql+mysqldb", username=login.pop("user"), **login, query={"charset": "utf8mb4"})
)
schema = MetaData()
schema.reflect(engine)
panos, captures, types = (schema.tables[name] for name in ("panos", "captures", "capture_types"))


def handler(event, _context):
    record, p, c = event["record_id"], panos.c, captures.c
    query = (
        select(p.id, p.name, p.longitude, p.latitude, p.altitude, p.heading, p.captured_at)
        .add_columns(c.id, c.name, types.c.name)
        .prefix_with("STRAIGHT_JOIN")
        .join_from(panos, captures, c.id == p.capture_id)
        .outerjoin(types, types.c.id == c.capture_type_id)
        .where(p.record_id == record, p.published_at.is_not(None), p.trashed_at.is_(None))
        .where(c.record_id == record, c.published_at.is_not(None), c.trashed_at.is_(None))
        .order_by(p.id)
    )
    for column in (p.longitude, p.latitude, p.altitude, p.heading):
        column.type.asdecimal = False
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    with Session(engine) as session, Path(event["to"]).open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        pages = session.execute(query.execution_options(yield_per=1000)).partitions()
        file.writelines(
            "," * bool(number) + encode([feature(*row) for row in page])[1:-1]
            for number, page in enumerate(pages)
        )
        file.write("]}")


def feature(pano, name, longitude, latitude, altitude, heading, taken, capture, title, kind):
    position = [longitude, latitude] if altitude is None else [longitude, latitude, altitude]
    return {
        "type": "Feature",
        "id": pano,
        "geometry": None if None in position else {"type": "Point", "coordinates": position},
        "properties": {
            "name": name,
            "heading": heading,
            "captured_at": taken and taken.isoformat(timespec="microseconds") + "Z",
            "capture_id": capture,
            "capture_name": title,
            "capture_type": kind,
        },
    }
