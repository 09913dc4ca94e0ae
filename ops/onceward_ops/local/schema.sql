-- The application's tables, as the default SQL expects them. Times are UTC.
-- onceward writes only the three geo_coordinate_* columns of `records`.

CREATE TABLE teams (
  id BIGINT PRIMARY KEY AUTO_INCREMENT,
  domain VARCHAR(255) NOT NULL,
  storage_region VARCHAR(32) NULL  -- NULL: the stack's own bucket
);

CREATE TABLE records (
  id BIGINT PRIMARY KEY AUTO_INCREMENT,
  team_id BIGINT NOT NULL,
  name VARCHAR(255) NULL,
  geo_coordinate_state VARCHAR(16) NOT NULL DEFAULT 'fresh',  -- stale, refreshing, fresh
  geo_coordinate_state_updated_at DATETIME(6) NULL,
  geo_coordinate_url_updated_at DATETIME(6) NULL,
  KEY index_records_on_geo_coordinate_state (geo_coordinate_state, geo_coordinate_state_updated_at)
);

CREATE TABLE capture_types (
  id BIGINT PRIMARY KEY AUTO_INCREMENT,
  name VARCHAR(255) NOT NULL
);

CREATE TABLE captures (
  id BIGINT PRIMARY KEY AUTO_INCREMENT,
  record_id BIGINT NOT NULL,
  capture_type_id BIGINT NULL,
  name VARCHAR(255) NULL,
  published_at DATETIME(6) NULL,
  trashed_at DATETIME(6) NULL,
  KEY index_captures_on_record_id (record_id)
);

CREATE TABLE panos (
  id BIGINT PRIMARY KEY AUTO_INCREMENT,
  record_id BIGINT NOT NULL,
  capture_id BIGINT NOT NULL,
  name VARCHAR(255) NULL,
  latitude DOUBLE NULL,
  longitude DOUBLE NULL,
  altitude DOUBLE NULL,
  heading DOUBLE NULL,
  captured_at DATETIME(6) NULL,
  published_at DATETIME(6) NULL,
  trashed_at DATETIME(6) NULL,
  KEY index_panos_on_record_id (record_id),
  KEY index_panos_on_capture_id (capture_id)
);
