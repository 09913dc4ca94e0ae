"""A flush as a team would write it: query, upload, update. It has no lock and no fence."""

import json
import os

from geojson_feature import feature

_FRESH = (
    "UPDATE records SET geo_coordinate_state = 'fresh', geo_coordinate_state_updated_at = NOW(6), "
    "geo_coordinate_url_updated_at = NOW(6) WHERE id = %s"
)


def flush(mysql, s3, record_id):
    with mysql.cursor() as cursor:
        cursor.execute(os.environ["PANOS_QUERY"], {"id": record_id})
        features = [feature(*row) for row in cursor]
        s3.put_object(
            Bucket=os.environ["ONCEWARD_BUCKET"],
            Key=f"plain/{record_id}/geo_coordinates.json",
            Body=json.dumps({"type": "FeatureCollection", "features": features}),
            ContentType="application/geo+json",
        )
        cursor.execute(_FRESH, [record_id])
