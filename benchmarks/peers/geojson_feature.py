"""One pano's columns as a GeoJSON Feature, for the peers that build the file in Python."""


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
