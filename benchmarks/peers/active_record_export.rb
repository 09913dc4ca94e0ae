# The export through ActiveRecord's in_batches, with the index hint that keeps it linear.
# It answers each event on stdin as lambda_instance.py does.
require "active_record"
require "json"

login = JSON.parse(ENV.fetch("MYSQL"))
ActiveRecord::Base.establish_connection(
  "adapter" => "mysql2", "encoding" => "utf8mb4", "username" => login.delete("user"), **login
)

class CaptureType < ActiveRecord::Base; end

class Capture < ActiveRecord::Base
  belongs_to :capture_type, optional: true
end

class Pano < ActiveRecord::Base
  belongs_to :capture

  def feature
    position = [longitude, latitude, altitude].compact if longitude && latitude
    {
      type: "Feature", id: id, geometry: position && { type: "Point", coordinates: position },
      properties: {
        name: name, heading: heading, captured_at: captured_at&.iso8601(6), capture_id: capture_id,
        capture_name: capture.name, capture_type: capture.capture_type&.name
      }
    }
  end
end

def export(record, file)
  panos = Pano.eager_load(capture: :capture_type)
              .optimizer_hints("JOIN_PREFIX(panos)", "NO_BNL()", "INDEX(panos index_panos_on_record_id)")
              .where(record_id: record, trashed_at: nil, captures: { record_id: record, trashed_at: nil })
              .where.not(published_at: nil).where.not(captures: { published_at: nil })
  file << '{"type":"FeatureCollection","features":['
  panos.in_batches(load: true).each_with_index do |batch, number|
    file << "," if number.positive?
    file << JSON.generate(batch.map(&:feature))[1..-2]
  end
  file << "]}"
end

$stdout.sync = true
puts "[null, 0, 0]"
$stdin.each_line do |line|
  event = JSON.parse(line)
  started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  File.open(event["to"], "w") { |file| export(event["record_id"], file) }
  puts JSON.generate([nil, Process.clock_gettime(Process::CLOCK_MONOTONIC) - started, 0])
end
