#!lua
-- Stores an outcome if one is given, then trims. Returns 1 if more is left to trim.

local outcomes, ages = KEYS[1], KEYS[2]
local most, expired_ms, ttl, name, success, time_ms = unpack(ARGV)
local call, TRIMMED_AT_ONCE = redis.call, 2000

if call('EXISTS', ages) == 0 then call('UNLINK', outcomes) end
if name and tonumber(time_ms) >= tonumber(call('ZSCORE', ages, name) or 0) then
  -- It orders the outcomes of one millisecond.
  local arrival = call('HINCRBY', outcomes, 'arrivals', 1)
  call('HSET', outcomes, name, time_ms .. ' ' .. arrival .. ' ' .. success)
  call('ZADD', ages, time_ms, name)
  call('EXPIRE', outcomes, ttl)
  call('EXPIRE', ages, ttl)
end

local excess = math.max(call('ZCOUNT', ages, '-inf', '(' .. expired_ms), call('ZCARD', ages) - most)
if excess == 0 then return 0 end
local gone = call('ZRANGE', ages, 0, math.min(excess, TRIMMED_AT_ONCE) - 1)
call('HDEL', outcomes, unpack(gone))
call('ZREMRANGEBYRANK', ages, 0, #gone - 1)
return excess > #gone and 1 or 0
