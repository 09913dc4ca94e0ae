-- The rows that the flush and message events refer to.
INSERT INTO teams (id, domain) VALUES (16000, 'acme');
INSERT INTO records (id, team_id, name) VALUES (16094, 16000, 'Tower A'), (16095, 16000, 'Tower B');
INSERT INTO captures (id, record_id, name, published_at) VALUES (16100, 16094, 'Lobby', '2026-01-01');
INSERT INTO panos (record_id, capture_id, name, latitude, longitude, published_at)
VALUES (16094, 16100, 'Entrance', 37.5665, 126.978, '2026-01-01');
INSERT INTO scheduled_messages (id, recipient, body, created_at, send_at) VALUES
  (100, '+15005550100', 'Your capture is ready', '2026-01-01', UTC_TIMESTAMP()),
  (101, '+15005550101', 'See you tomorrow', '2026-01-01', UTC_TIMESTAMP() + INTERVAL 1 DAY);
