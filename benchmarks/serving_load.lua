-- wrk script. Arguments: a file of request bodies, an API key, and a prefix for ids.
-- Each @ in a body becomes an id that no earlier request had.
local bodies, head, prefix, sent = {}, "", "", 0

function init(args)
  for line in io.lines(args[1]) do
    local parts = {}
    for part in line:gmatch("[^@]+") do parts[#parts + 1] = part end
    bodies[#bodies + 1] = parts
  end
  -- Built once, since the load generator shares the server's cores.
  head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " .. args[2]
    .. "\r\nContent-Type: application/json\r\nContent-Length: "
  prefix = args[3]
end

function request()
  sent = sent + 1
  local body = table.concat(bodies[sent % #bodies + 1], prefix .. sent)
  return head .. #body .. "\r\n\r\n" .. body
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '\n{"requests": %d, "seconds": %f, "median_ms": %f, "p99_ms": %f, "failed": %d}\n',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
