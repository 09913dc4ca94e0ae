"""The export through SQLAlchemy's `yield_per` on mysqlclient: as models, and as bare columns."""

import json
import os
from datetime import datetime
from pathlib import Path

from geojson_feature import feature
from sqlalchemy import URL, Double, ForeignKey, create_engine, select
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    contains_eager,
    mapped_column,
    relationship,
)

login = json.loads(os.environ["MYSQL"])
url = URL.create("mysql+mysqldb", login.pop("user"), **login, query={"charset": "utf8mb4"})
engine = create_engine(url)
encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Base(DeclarativeBase):
    type_annotation_map = {float: Double(asdecimal=False)}  # noqa: RUF012
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None]


class Publishable:
    record_id: Mapped[int]
    published_at: Mapped[datetime | None] = mapped_column(deferred=True)
    trashed_at: Mapped[datetime | None] = mapped_column(deferred=True)

    @classmethod
    def shown_in(cls, record):
        return cls.record_id == record, cls.published_at.is_not(None), cls.trashed_at.is_(None)


class CaptureType(Base):
    __tablename__ = "capture_types"


class Capture(Publishable, Base):
    __tablename__ = "captures"
    capture_type_id: Mapped[int | None] = mapped_column(ForeignKey("capture_types.id"))
    kind: Mapped[CaptureType | None] = relationship()


class Pano(Publishable, Base):
    __tablename__ = "panos"
    capture_id: Mapped[int] = mapped_column(ForeignKey("captures.id"))
    capture: Mapped[Capture] = relationship()
    longitude: Mapped[float | None]
    latitude: Mapped[float | None]
    altitude: Mapped[float | None]
    heading: Mapped[float | None]
    captured_at: Mapped[datetime | None]


def models(event, _context):
    def values(row):
        p, c = row[0], row[0].capture
        place = (p.longitude, p.latitude, p.altitude, p.heading)
        return p.id, p.name, *place, p.captured_at, c.id, c.name, c.kind and c.kind.name

    joined = contains_eager(Pano.capture).contains_eager(Capture.kind)
    write(event, select(Pano).options(joined), values)


def columns(event, _context):
    place = (Pano.longitude, Pano.latitude, Pano.altitude, Pano.heading)
    capture = (Capture.id, Capture.name, CaptureType.name)
    write(event, select(Pano.id, Pano.name, *place, Pano.captured_at, *capture), tuple)


def write(event, query, values):
    query = (
        query.prefix_with("/*+ JOIN_FIXED_ORDER() NO_BNL() */")
        .join(Pano.capture)
        .outerjoin(Capture.kind)
        .where(*Pano.shown_in(event["record_id"]), *Capture.shown_in(event["record_id"]))
        .order_by(Pano.id)
        .execution_options(yield_per=1000)
    )
    with Session(engine) as session, Path(event["to"]).open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        file.writelines(
            "," * bool(number) + encode([feature(*values(row)) for row in page])[1:-1]
            for number, page in enumerate(session.execute(query).partitions())
        )
        file.write("]}")
