-- One Feature a row. CONCAT is faster than JSON_OBJECT, and an aggregate would truncate.
-- `_binary` spares it any work on character sets; JSON_QUOTE has already made each name UTF-8.
-- STRAIGHT_JOIN starts from the panos' index, which is in id order, so that nothing is sorted.
-- Without FORCE INDEX, a small table gets a hash join, which loses that order.
--
-- A coordinate may be of any type. COERCIBILITY is 5 for a numeric column, so only text pays for
-- the pattern; without it, MySQL would read '' as 0 and '37,5' as 37. `* 1e0` makes a DOUBLE,
-- and as JSON that prints with every digit, where a FLOAT by itself would print only six.
-- fast_path.py takes both out where the columns are plain DOUBLEs.
-- x'0D09' is whitespace that marks a bad value as left out, so that the worker can count them.
-- `%Z` prints Z, and has the worker convert the time if database.time_zone isn't UTC.
SELECT CONCAT(
  _binary'{"type":"Feature","id":', panos.id,
  _binary',"geometry":', IF(
    (COERCIBILITY(panos.longitude) = 5 OR CONVERT(panos.longitude USING utf8mb4)
      REGEXP '^ *[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]{1,2})? *$')
    AND (COERCIBILITY(panos.latitude) = 5 OR CONVERT(panos.latitude USING utf8mb4)
      REGEXP '^ *[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]{1,2})? *$')
    AND ABS(panos.longitude * 1e0) <= 180e0 AND ABS(panos.latitude * 1e0) <= 90e0,
    CONCAT(
      _binary'{"type":"Point","coordinates":[',
      CAST(panos.longitude * 1e0 AS JSON), _binary',', CAST(panos.latitude * 1e0 AS JSON),
      CASE
        WHEN panos.altitude IS NULL THEN _binary''
        WHEN (COERCIBILITY(panos.altitude) = 5 OR CONVERT(panos.altitude USING utf8mb4)
          REGEXP '^ *[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]{1,2})? *$')
        THEN CONCAT(_binary',', CAST(panos.altitude * 1e0 AS JSON))
        ELSE x'0D09'
      END,
      _binary']}'
    ),
    IF(panos.longitude IS NULL AND panos.latitude IS NULL, 'null', CONCAT('null', x'0D09'))
  ),
  _binary',"properties":{"name":', IFNULL(JSON_QUOTE(panos.name), _binary'null'),
  _binary',"heading":', CASE
    WHEN panos.heading IS NULL THEN _binary'null'
    WHEN (COERCIBILITY(panos.heading) = 5 OR CONVERT(panos.heading USING utf8mb4)
      REGEXP '^ *[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]{1,2})? *$')
    THEN CAST(panos.heading * 1e0 AS JSON)
    ELSE CONCAT(_binary'null', x'0D09')
  END,
  _binary',"captured_at":', IF(
    DAY(panos.captured_at) AND MONTH(panos.captured_at),  -- Neither NULL nor a zero date.
    DATE_FORMAT(panos.captured_at, '"%Y-%m-%dT%H:%i:%s.%f%Z"'), _binary'null'
  ),
  _binary',"capture_id":', captures.id,
  _binary',"capture_name":', IFNULL(JSON_QUOTE(captures.name), _binary'null'),
  _binary',"capture_type":', IFNULL(JSON_QUOTE(capture_types.name), _binary'null'),
  _binary'}}'
)
FROM panos
STRAIGHT_JOIN captures FORCE INDEX (PRIMARY) ON captures.id = panos.capture_id
LEFT JOIN capture_types FORCE INDEX (PRIMARY) ON capture_types.id = captures.capture_type_id
WHERE panos.record_id = :id AND panos.published_at IS NOT NULL AND panos.trashed_at IS NULL
  AND captures.record_id = :id AND captures.published_at IS NOT NULL AND captures.trashed_at IS NULL
ORDER BY panos.id
