INSERT INTO scheduled_messages
  (idempotency_key, request_digest, channel, recipient, subject, body, send_at, expires_at, status,
   created_at /* , priority */ /* , provider_fields */)
VALUES (:key, :digest, :channel, :recipient, :subject, :body, :send_at, :expires_at, :status,
  :created_at /* , :priority */ /* , :provider_fields */)
ON DUPLICATE KEY UPDATE id = id
