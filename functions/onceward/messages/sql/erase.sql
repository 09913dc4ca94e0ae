UPDATE scheduled_messages FORCE INDEX (PRIMARY)
SET recipient = '', subject = NULL, body = ''
WHERE id IN :ids
