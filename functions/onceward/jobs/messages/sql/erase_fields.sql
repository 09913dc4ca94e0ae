UPDATE scheduled_messages FORCE INDEX (PRIMARY)
SET provider_fields = NULL
WHERE id IN :ids
