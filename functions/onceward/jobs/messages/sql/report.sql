UPDATE scheduled_messages FORCE INDEX (PRIMARY)
SET delivery_report = :status, delivery_report_code = :code
WHERE id IN :ids AND (delivery_report IS NULL OR delivery_report IN :previous)
