-- One atomic step of a RedisBudget: write some rows, and then either take or read.
-- docs/budget-stores.md describes the keys. Expiry goes by the server's clock alone.

local meta, rows, expires, limits, line, idlest, largest = unpack(KEYS)
local request = cjson.decode(ARGV[1])
local DAY, MOST_EXPIRED = 86400, 256

local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6

local function whole(number)
  return string.format('%.0f', number + 0)
end

-- Members with one score are sorted as text, so this orders those that hold the same by arrival.
local function place_in_line(row)
  return string.format('%020.6f %s', row.since, row.pool)
end

local function count(field, change)
  if change ~= 0 then redis.call('HINCRBY', meta, field, whole(change)) end
end

local function remove(pool)
  local text = redis.call('HGET', rows, pool)
  if text then
    local row = cjson.decode(text)
    count('used', -row.held)
    count('waiting', -row.waiting)
    redis.call('HDEL', rows, pool)
    redis.call('ZREM', line, place_in_line(row))
  end
  for _, index in ipairs({expires, limits, idlest, largest}) do redis.call('ZREM', index, pool) end
end

local function put(text)
  local row = cjson.decode(text)
  remove(row.pool)
  if row.held + row.wants + row.waiting == 0 then return end
  count('used', row.held)
  count('waiting', row.waiting)
  redis.call('HSET', rows, row.pool, text)
  redis.call('ZADD', expires, now + request.expiry, row.pool)
  redis.call('ZADD', limits, row.limit, row.pool)
  if row.wants > 0 then redis.call('ZADD', line, row.held, place_in_line(row)) end
  if row.held > 0 then
    redis.call('ZADD', idlest, row.idle_since, row.pool)
    redis.call('ZADD', largest, -row.held, row.pool)
  end
end

local function first_of(index)
  return redis.call('ZRANGE', index, 0, request.length - 1)
end

-- After the server has lost its data or been cut off, it does not know what is held. It then
-- grants nothing until every holder has had time to write its rows again.
local state = redis.call('HMGET', meta, 'epoch', 'opens', 'last')
local epoch, opens, last = state[1], tonumber(state[2]) or 0, tonumber(state[3]) or now
if not epoch then
  epoch = string.format('%.6f', now)
  local info = redis.pcall('INFO', 'server')
  local uptime = type(info) == 'string' and string.match(info, 'uptime_in_seconds:(%d+)')
  if uptime then opens = now - uptime + request.recount end
end
if request.epoch ~= '' and request.epoch ~= epoch then
  opens = math.max(opens, epoch + request.recount)
end
if request.was_cut_off and now - last > request.expiry / 2 then
  opens = math.max(opens, now + request.recount)
end
redis.call('HSET', meta, 'epoch', epoch, 'opens', opens, 'last', now)

for i = 2, request.take and 2 or #ARGV do put(ARGV[i]) end
if now >= opens then
  local expired = redis.call('ZRANGEBYSCORE', expires, '-inf', now, 'LIMIT', 0, MOST_EXPIRED)
  for _, pool in ipairs(expired) do remove(pool) end
end

local found, seen = {}, {}
local function show(pool)
  local text = redis.call('HGET', rows, pool)
  if text and not seen[pool] then table.insert(found, text) end
  seen[pool] = true
  return text
end

for _, member in ipairs(first_of(line)) do
  local text = show(string.match(member, ' (.*)'))
  if not text or now - cjson.decode(text).seen > request.line_expiry then
    redis.call('ZREM', line, member)
  end
end

local limit = tonumber(redis.call('ZRANGE', limits, 0, 0, 'WITHSCORES')[2]) or math.huge
local used = tonumber(redis.call('HGET', meta, 'used')) or 0
local has_line = redis.call('ZCARD', line) > 0
local taken = 0
if request.take then
  local take = request.take
  local fits = used + take.weight <= math.min(limit, take.limit)
  if now >= opens and fits and (take.in_turn or not has_line) then
    put(ARGV[3])
    taken = 1
  end
  found = {}
elseif has_line or used > limit then
  for _, pool in ipairs(first_of(idlest)) do show(pool) end
  for _, pool in ipairs(first_of(largest)) do show(pool) end
end

for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, DAY) end
local waiting = redis.call('HGET', meta, 'waiting') or 0
return {
  epoch, string.format('%.6f', now), now >= opens and 1 or 0, taken,
  limit == math.huge and 'inf' or whole(limit), whole(used), waiting, found,
}
