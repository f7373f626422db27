-- For wrk: sends the requests in the given files in turn, each with a delivery id of its own.
local halves, sent, run = {}, 0

function init(args)
  run = args[1]
  for index = 2, #args do
    local whole = io.open(args[index], "rb"):read("*a")
    halves[index - 1] = { whole:match("^(.-)DELIVERY(.*)$") }
  end
end

function request()
  sent = sent + 1
  local parts = halves[sent % #halves + 1]
  -- A forge's ids are not in order, and neither are these.
  return parts[1] .. string.format("%08x-%s-%018d", math.random(0, 0x7fffffff), run, sent) .. parts[2]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failed, summary.duration / 1e6, latency:percentile(99) / 1e3)
end
