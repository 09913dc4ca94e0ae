"""onceward's own table. Every statement is safe to run again, so an upgrade runs them all."""

from onceward.mysql.database import Database

DDL = (
    """\
CREATE TABLE IF NOT EXISTS scheduled_messages (
  id BIGINT PRIMARY KEY AUTO_INCREMENT,
  idempotency_key VARCHAR(255) COLLATE utf8mb4_bin NULL UNIQUE,
  channel VARCHAR(64) NOT NULL DEFAULT 'default',
  recipient VARCHAR(320) NOT NULL,
  subject VARCHAR(998) NULL,
  body MEDIUMTEXT NOT NULL,
  send_at DATETIME(6) NOT NULL,
  expires_at DATETIME(6) NULL,
  status VARCHAR(16) NOT NULL DEFAULT 'SCHEDULED',
  sent_at DATETIME(6) NULL,
  created_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  KEY index_scheduled_messages_on_status_and_send_at (status, send_at)
) DEFAULT CHARSET = utf8mb4""",
)


def migrate(database: Database) -> None:
    for statement in DDL:
        database.execute(statement)
