-- The only writer of the log. Redis does not roll a script back, so every check comes before the first write.
--
-- KEYS: the feed, the damage marks, the request index, the idempotency key, then each stream and its cached state.
-- ARGV: the idempotency value ('' for none) and its lifetime, the archive's last position, the new request ids as
--       a count and pairs of id and stream, and then for each stream: name, expected id, expected seal, the number
--       and seal of its last archived event, whether it accepts a loss, state to cache ('' for none), and its
--       events as a count and runs of sequence, event, previous seal, seal, content, and the key to its link's seal.
local feed, damage, requests, idempotency = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local position = 0
local function take()
  position = position + 1
  return ARGV[position]
end

local function field(pairs_in_a_list, name)
  for index = 1, #pairs_in_a_list, 2 do
    if pairs_in_a_list[index] == name then return pairs_in_a_list[index + 1] end
  end
end

local function number(id)
  return tonumber(string.match(id, '^%d+'))
end

-- The highest id that a stream has given out, and the seal of the last entry that it still has.
local function head(key)
  if redis.call('EXISTS', key) == 0 then return '0-0', '' end
  local info = redis.call('XINFO', 'STREAM', key)
  local last = field(info, 'last-entry')
  return field(info, 'last-generated-id'), last and field(last[2], 'seal') or ''
end

local receipt, lifetime, archived_position = take(), take(), tonumber(take())
if receipt ~= '' then
  local earlier = redis.call('GET', idempotency)
  if earlier then return {'duplicate', earlier} end
end

local new_requests = {}
for index = 1, tonumber(take()) do
  new_requests[index] = {take(), take()}
  if redis.call('HEXISTS', requests, new_requests[index][1]) == 1 then return {'taken'} end
end

local link = math.max(number((head(feed))), archived_position)
if link > 2 ^ 52 then return redis.error_reply('the feed has run out of ids') end

local streams = {}
for index = 5, #KEYS, 2 do
  local stream = {key = KEYS[index], cache_key = KEYS[index + 1], name = take()}
  local expected_id, expected_seal, archived_seq, archived_seal = take(), take(), take(), take()
  stream.accepts_loss = take() == '1'
  stream.cache = take()
  stream.count = tonumber(take())
  stream.first = position
  position = position + 6 * stream.count

  local id, seal = head(stream.key)
  if id == archived_seq .. '-0' or number(id) < tonumber(archived_seq) then
    id, seal = archived_seq .. '-0', archived_seal
  end
  if id ~= expected_id then return {'conflict', stream.name} end
  if not stream.accepts_loss then
    -- A stream that is only looked at may be damaged: that must not stop another chat.
    local finding = stream.count > 0 and redis.call('HGET', damage, stream.name)
    if finding then return {'damaged', stream.name, finding} end
    if seal ~= expected_seal then return {'conflict', stream.name} end
  end
  streams[#streams + 1] = stream
end

for _, stream in ipairs(streams) do
  position = stream.first
  for _ = 1, stream.count do
    local seq, event, previous, seal, content = take(), take(), take(), take(), take()
    if content == '' then
      redis.call('XADD', stream.key, seq .. '-0', 'event', event, 'previous', previous, 'seal', seal)
    else
      redis.call('XADD', stream.key, seq .. '-0', 'event', event, 'previous', previous, 'seal', seal,
        'content', content)
    end
    link = link + 1
    local id = string.format('%.0f-0', link)
    local link_seal = string.sub(redis.sha1hex(take() .. id), 1, 16)
    redis.call('XADD', feed, id, 'stream', stream.name, 'seq', seq, 'seal', link_seal)
  end
  if stream.cache ~= '' then redis.call('SET', stream.cache_key, stream.cache) end
  if stream.accepts_loss then redis.call('HDEL', damage, stream.name) end
end
for _, request in ipairs(new_requests) do redis.call('HSET', requests, request[1], request[2]) end
if receipt ~= '' then redis.call('SET', idempotency, receipt, 'EX', lifetime) end
return {'appended', link}
