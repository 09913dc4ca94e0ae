-- The star gives each newer column as soon as `onceward db migrate` has added it.
SELECT *
FROM scheduled_messages
WHERE id IN :ids
