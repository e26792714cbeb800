-- The twin of package driver, in microseconds, for a batch of calls. It changes the
-- states as driver.Apply does and returns what it found; Go works out the answers.
-- The storetest suite holds the two equal.
--
-- KEYS: the states. ARGV[1], as doubles: the time or 0, the keys' grace in ms, then
-- for each call its action and number of ops, and for each op: key, cost, rule number,
-- the rule itself when it is first used, and for an adjustment the receipt.
-- Reply: the time in 8 bytes, then each key's old value: 42 bytes that start with the
-- version, or a NUL if there was none, or a "?" if it couldn't be read.

local BUCKET, FIXED, SLIDING, MONTHLY = 0, 1, 2, 3
local TAKE, ADJUST, RESET = 0, 3, 4
local FORMAT, VERSION = '>BBI5I7I7I2I6I4I7I2', 1
local DAY, MAX_SPAN, MAX_SPENT, TAG_MODULUS = 864e8, 36525 * 864e8, 2 ^ 43, 1048573
local floor, min, max, pack, unpack = math.floor, math.min, math.max, struct.pack, struct.unpack

-- mul_div returns a*b/c rounded down, and the remainder, though a*b may not fit a double.
local function mul_div(a, b, c)
  if a * b < 2 ^ 53 then
    return floor(a * b / c), a * b % c
  end
  local whole, q, r = floor(a / c) * b, 0, 0
  a = a % c
  for bit = 52, 0, -1 do
    q, r = q * 2, r * 2
    if r >= c then q, r = q + 1, r - c end
    if floor(b / 2 ^ bit) % 2 == 1 then r = r + a end
    if r >= c then q, r = q + 1, r - c end
  end
  return whole + q, r
end

local function mul_div_up(a, b, c)
  local q, r = mul_div(a, b, c)
  return r > 0 and q + 1 or q
end

local function month_end(now)
  local today = floor(now / DAY)
  local year = 1970 + floor(today / 366) -- this year or the one before
  local day = 365 * (year - 1970) + floor((year - 1969) / 4) - floor((year - 1901) / 100) + floor((year - 1601) / 400)
  while true do
    local leap = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
    for _, days in ipairs({ 31, leap and 29 or 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      day = day + days
      if day > today then return day * DAY end
    end
    year = year + 1
  end
end

local function family(s)
  return s.algorithm == MONTHLY and FIXED or s.algorithm
end

-- advance lets time pass and returns the tokens in use. Beside spent, extra is a
-- sliding window's previous count, or a tag of a bucket's limit.
local function advance(s, now)
  local algorithm, period = s.algorithm, s.period
  if algorithm == BUCKET then
    local spent, tokens = s.spent, s.tokens
    local refilled = spent > 0 and now > s.time and mul_div(now - s.time, tokens, period) or 0
    if refilled >= spent then
      s.time, s.spent = max(s.time, now), 0
      return 0
    end
    local periods = floor(refilled / tokens)
    s.time, s.spent = s.time + periods * period, spent - periods * tokens
    return spent - refilled
  end
  if now >= s.time then
    s.extra, s.spent = algorithm == SLIDING and now - s.time < period and s.spent or 0, 0
    s.time = algorithm == MONTHLY and month_end(now) or now - now % period + period
  end
  return s.spent + (s.extra > 0 and mul_div_up(s.extra, min(s.time - now, period), period) or 0)
end

local function expires(s)
  local idle = 0
  if s.algorithm == BUCKET then
    if s.spent > 0 then idle = s.time + mul_div_up(s.spent, s.period, s.tokens) end
  elseif s.spent > 0 then
    idle = s.algorithm == SLIDING and s.time + s.period or s.time
  elseif s.extra > 0 then
    idle = s.time
  end
  return max(idle, s.lock)
end

local function headroom(s, used)
  if s.algorithm == BUCKET then
    return min(MAX_SPENT, (mul_div(MAX_SPAN, s.tokens, s.period))) - used
  end
  return s.algorithm == SLIDING and 2 ^ 32 - 1 - s.spent or MAX_SPENT - used
end

local function fresh(rule)
  return { algorithm = rule.algorithm, tokens = rule.tokens, period = rule.period, time = 0, spent = 0, extra = rule.tag, lock = 0, changed = false }
end

local function adopt(old, rule, now)
  local s = fresh(rule)
  if not old or family(old) ~= family(rule) then return s end
  now = max(now, old.time - (old.algorithm == BUCKET and 0 or old.algorithm == MONTHLY and 31 * DAY or old.period))
  local used = advance(old, now)
  advance(s, now)
  s.lock = old.lock
  if rule.algorithm == BUCKET then
    if 0 < used and used <= rule.limit then
      local part = (now - old.time) * old.tokens % old.period
      s.time = s.time - floor(mul_div(part, rule.period, old.period) / rule.tokens)
    end
    used = min(used, rule.limit)
  end
  s.spent = min(used, headroom(s, 0))
  return s
end

local function decode(value)
  if type(value) ~= 'string' or #value ~= 42 then return end
  local version, algorithm, tokens, period, time, nanos, spent, extra, lock, lock_nanos = unpack(FORMAT, value)
  local s = { algorithm = algorithm, tokens = tokens, period = period, time = time, spent = spent, extra = extra, lock = lock, changed = false }
  if version ~= VERSION or algorithm > MONTHLY or (algorithm == BUCKET) ~= (tokens > 0) or (algorithm == MONTHLY) ~= (period == 0)
      or period > MAX_SPAN or tokens * period > 2 ^ 52 or time >= 2 ^ 53 or lock >= 2 ^ 53 or nanos + lock_nanos > 0
      or spent >= (algorithm == SLIDING and 2 ^ 32 or 2 ^ 44) then
    return
  end
  if algorithm == BUCKET then
    if extra >= TAG_MODULUS or spent * period > 2 * MAX_SPAN * tokens then return end
  elseif extra > 0 and algorithm ~= SLIDING then
    return
  end
  return s
end

local input = ARGV[1]
local now, grace, position = unpack('<dd', input)
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- A state is false if the key has none, and nil if it can't be read. Tables are made at
-- their usual size, since growing one costs as much as a command.
local states, reply = { false }, { pack('>I8', now), '' }
for i = 1, #KEYS do
  local value = redis.pcall('GET', KEYS[i])
  if type(value) == 'table' and not value.err:find('^WRONGTYPE') then return value end
  states[i] = value and decode(value)
  reply[i + 1] = states[i] and value or value and '?' or '\0'
end

local function exhausted(op)
  return op.used + min(op.request_cost, op.rule.cost) > op.rule.limit
end

local function spend(op, tokens)
  local s = states[op.key]
  s.spent, op.used, s.changed = s.spent + tokens, op.used + tokens, true
  if op.rule.lockout > 0 and s.lock == 0 and exhausted(op) then s.lock = now + op.rule.lockout end
end

local function check(op)
  local key, rule = op.key, op.rule
  local s = states[key]
  if not s or s.algorithm ~= rule.algorithm or s.tokens ~= rule.tokens or s.period ~= rule.period
      or rule.algorithm == BUCKET and s.extra ~= rule.tag then
    states[key] = adopt(s, rule, now)
    s, states[key].changed = states[key], s ~= false
  end
  op.used = advance(s, now)
  if rule.lockout > 0 and s.lock > now + rule.lockout then s.lock, s.changed = now + rule.lockout, true end
  if s.lock <= now then s.lock = 0 end
  op.fits = s.lock == 0 and op.used + op.cost <= rule.limit
  return op.fits or rule.dry_run
end

local function adjust(op)
  local s = states[op.key]
  if not s or expires(s) <= now then s = fresh(op.rule) end
  if s.lock <= now then s.lock = 0 end
  states[op.key], s.changed, op.used = s, true, advance(s, now)
  if op.cost > 0 then
    return spend(op, max(0, min(op.cost, headroom(s, op.used))))
  end
  local credit = 0
  if family(s) == family(op.rule) then
    local refundable = s.time == op.counts_until and MAX_SPENT or 0
    if s.algorithm == BUCKET then refundable = mul_div_up(max(0, op.counts_until - now), s.tokens, s.period) end
    credit = min(-op.cost, op.used, s.spent, refundable)
  end
  s.spent = s.spent - credit
  op.used = advance(s, now)
  if (credit > 0 or s.lock == op.locked_until) and not exhausted(op) then s.lock = 0 end
end

local rules, ops = { false }, { false }
while position <= #input do
  local action, count, readable, number
  action, count, position = unpack('<dd', input, position)
  readable = true
  for i = 1, count do
    local op = ops[i] or { key = 0, cost = 0, request_cost = 0, rule = 0, used = 0, fits = false }
    op.key, op.cost, number, position = unpack('<ddd', input, position)
    if not rules[number] then
      local algorithm, limit, cost, tokens, period, lockout, dry_run, after = unpack('<ddddddd', input, position)
      rules[number], position = { algorithm = algorithm, limit = limit, cost = cost, tokens = tokens, period = period,
        lockout = lockout, dry_run = dry_run == 1, tag = algorithm == BUCKET and limit % TAG_MODULUS or 0 }, after
    end
    op.request_cost = op.cost
    if action == ADJUST then op.request_cost, op.counts_until, op.locked_until, position = unpack('<ddd', input, position) end
    ops[i], op.rule, readable = op, rules[number], readable and states[op.key] ~= nil
  end
  local charge = readable and action == TAKE
  for i = 1, count do
    local op = ops[i]
    if action == RESET then
      states[op.key] = fresh(op.rule)
      states[op.key].changed = true
    elseif readable and action == ADJUST then
      adjust(op)
    elseif readable then
      charge = check(op) and charge
    end
  end
  for i = 1, charge and count or 0 do
    if ops[i].fits then spend(ops[i], ops[i].cost) end
  end
end

-- A script doesn't roll back, so nothing is written until all is decided. Deleting comes
-- last, as a server that is out of memory refuses only a script's first write.
for i = 1, #KEYS do
  local s = states[i]
  local life = s and s.changed and expires(s) - now or 0
  if life > 0 then
    local value = pack(FORMAT, VERSION, s.algorithm, s.tokens, s.period, s.time, 0, s.spent, s.extra, s.lock, 0)
    redis.call('SET', KEYS[i], value, 'PX', string.format('%d', floor(life / 1000) + grace))
    states[i] = false
  end
end
for i = 1, #KEYS do
  if states[i] and states[i].changed then redis.call('DEL', KEYS[i]) end
end
return table.concat(reply)
