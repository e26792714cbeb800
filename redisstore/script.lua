-- This script is the twin of package driver, in microseconds, for a batch of calls. It
-- changes the states as driver.Apply does and returns the states that it found, from
-- which Go works out the answers. The storetest suite holds the two equal.
--
-- KEYS are the keys of the states. ARGV[1] is a list of little-endian doubles:
--
--   the time, or 0 for the server's; how many milliseconds a key outlives its state
--   for each call:
--     action, number of ops
--     for each op:
--       index in KEYS, cost, rule number
--       if the rule is new: algorithm, limit, cost, tokens, period, lockout, dry run, uncounted
--       if it is new and ON_CALENDAR: its step, and the four edges of three spans around the time
--       if the action is ADJUST, the receipt (cost, counts until, locked until), and lock until
--       if the action is BLOCK, for how long
--
-- The reply is the time, in 8 big-endian bytes, and then each key's old value: a stored
-- state, or NO_STATE, or UNREADABLE. FULL follows if the server had no room for the changes,
-- and then none were made. An error ends with UNCHANGED if that is certain.
--
-- Redis runs all of this text for each batch, so every function definition, table and
-- look-up of a global costs time on each run. So does each outer local that a function
-- uses, which is why a constant that one function needs is declared inside it. A call of
-- math.floor or math.max costs far more than operators, so the usual path does without them.

-- Format: these must match script.go.
local TAKE = 0
local DECLINE = 1
local ADJUST = 3
local RESET = 4
local BLOCK = 5
local NO_STATE = '\0'
local UNREADABLE = '?'
local FULL = '!'
local UNCHANGED = '; nothing was changed'

-- Format: these are stored, so they never change. They must match package driver and
-- script.go, and docs/stores.md describes the layout.
local BUCKET = 0
local FIXED = 1
local SLIDING = 2
local MONTHLY = 3
local ON_CALENDAR = 4
local FIRST_REQUEST = 5
local STATE_LAYOUT = '>BBI5I7I7I2I6I4I7I2'
local TAG_MODULUS = 1048573

-- These bounds keep the arithmetic exact. They must match package driver.
local DAY = 86400 * 1e6
local LONGEST_MONTH = 31 * DAY
local MAX_SPAN = 36525 * DAY
local MAX_SPENT = 2 ^ 43

local floor, min, max = math.floor, math.min, math.max
local keys, command = KEYS, redis.pcall

-- Some servers that speak Redis's protocol lack this library, or pack every integer in 32 bits.
local has_struct, pack, unpack = pcall(function() return struct.pack, struct.unpack end)
if not has_struct or #pack('>I5', 0) ~= 5 then
  return { err = "ERR this server can't run the script: its Lua lacks Redis's struct library" .. UNCHANGED }
end

-- Arithmetic ------------------------------------------------------------------------

-- mul_div returns a*b/c rounded down, and the remainder, though a*b may not fit a double.
local function mul_div(a, b, c)
  local MAX_EXACT = 2 ^ 53
  local product = a * b
  if product < MAX_EXACT then
    local remainder = product % c
    return (product - remainder) / c, remainder
  end

  -- Take the whole multiples of c out of a. Multiply the rest by b one bit at a time,
  -- from the highest, and keep the remainder below c so that nothing is rounded.
  local whole = floor(a / c) * b
  local rest = a % c
  local quotient = 0
  local remainder = 0
  for bit = 52, 0, -1 do
    quotient = quotient * 2
    remainder = remainder * 2
    if remainder >= c then
      quotient = quotient + 1
      remainder = remainder - c
    end
    if floor(b / 2 ^ bit) % 2 == 1 then
      remainder = remainder + rest
    end
    if remainder >= c then
      quotient = quotient + 1
      remainder = remainder - c
    end
  end
  return whole + quotient, remainder
end

-- mul_div_up returns a*b/c rounded up.
local function mul_div_up(a, b, c)
  local quotient, remainder = mul_div(a, b, c)
  if remainder > 0 then
    return quotient + 1
  end
  return quotient
end

-- month_end returns the start of the next calendar month, in UTC.
local function month_end(now)
  local today = floor(now / DAY)

  -- Start from the first of January of this year or the one before.
  local year = 1970 + floor(today / 366)
  local leap_days = floor((year - 1969) / 4) - floor((year - 1901) / 100) + floor((year - 1601) / 400)
  local day = 365 * (year - 1970) + leap_days

  while true do
    local leap = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
    local february = leap and 29 or 28
    for _, days in ipairs({ 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      day = day + days
      if day > today then
        return day * DAY
      end
    end
    year = year + 1
  end
end

-- States ----------------------------------------------------------------------------

-- fresh returns the state of a key that has spent nothing under the rule. A state also has
-- the field "blocked" if its lock is a block. Lua sizes tables in powers of two, so a ninth field
-- in every state would double its size. It is therefore set only on a state that has a lock.
local function fresh(rule)
  return {
    algorithm = rule.algorithm,
    tokens = rule.tokens, -- what a bucket gains each period
    period = rule.period,
    time = 0,             -- when a bucket began to refill, or the window ends
    spent = 0,
    extra = rule.tag,     -- a sliding window's previous count, or a tag of a bucket's limit
    lock = 0,             -- the end of a lockout or a block, or 0
    changed = false,      -- whether it must be saved
  }
end

-- decode returns the state in a stored value, or nil if the value isn't a valid state.
local function decode(value)
  local STATE_SIZE = 42 -- format
  local MAX_PRODUCT = 2 ^ 52
  local TIME_BOUND = 2 ^ 53
  local SPENT_BOUND = 2 ^ 44
  local SLIDING_SPENT_BOUND = 2 ^ 32

  local size = #value
  if size ~= STATE_SIZE and size ~= STATE_SIZE + 1 then return nil end
  local version, algorithm, tokens, period, time, time_nanos, spent, extra, lock, lock_nanos =
    unpack(STATE_LAYOUT, value)

  -- Version 2 has one more byte, and is only for a state that needs it.
  local blocked = false
  if size == STATE_SIZE then
    if version ~= 1 or algorithm > MONTHLY then return nil end
  else
    local flag = value:byte(-1)
    blocked = flag == 1
    if version ~= 2 or algorithm > FIRST_REQUEST or flag > 1 then return nil end
    if algorithm <= MONTHLY and not blocked then return nil end
  end

  if (algorithm == BUCKET or algorithm == ON_CALENDAR) ~= (tokens > 0) then return nil end
  if (algorithm == MONTHLY) ~= (period == 0) then return nil end -- all but a month have a period
  if period > MAX_SPAN then return nil end
  if time >= TIME_BOUND then return nil end
  if lock >= TIME_BOUND then return nil end
  if time_nanos > 0 or lock_nanos > 0 then return nil end        -- this script counts whole microseconds
  if spent >= SPENT_BOUND then return nil end
  if algorithm == BUCKET then
    if tokens * period > MAX_PRODUCT then return nil end
    if extra >= TAG_MODULUS then return nil end
    if spent * period > 2 * MAX_SPAN * tokens then return nil end -- it would take too long to refill
  elseif algorithm == SLIDING then
    if spent >= SLIDING_SPENT_BOUND then return nil end
  else
    if extra > 0 then return nil end
    if algorithm == ON_CALENDAR and (tokens > TAG_MODULUS or period % 1e6 > 0) then return nil end
  end

  local s = {
    algorithm = algorithm,
    tokens = tokens,
    period = period,
    time = time,
    spent = spent,
    extra = extra,
    lock = lock,
    changed = false,
  }
  if blocked and lock > 0 then
    s.blocked = true
  end
  return s
end

-- advance lets time pass until now, and returns the tokens still in use.
local function advance(s, now)
  local algorithm = s.algorithm
  local period = s.period

  if algorithm == BUCKET then
    local spent = s.spent
    local tokens = s.tokens
    local refilled = 0
    if spent > 0 and now > s.time then
      refilled = mul_div(now - s.time, tokens, period)
    end
    if refilled >= spent then
      if now > s.time then
        s.time = now
      end
      s.spent = 0
      return 0
    end
    -- The time moves only by whole periods, so that nothing is rounded.
    local periods = (refilled - refilled % tokens) / tokens
    s.time = s.time + periods * period
    s.spent = spent - periods * tokens
    return spent - refilled
  end

  -- Start a new window if the last one is over, or holds nothing.
  if now >= s.time or s.spent + s.extra == 0 then
    if algorithm == SLIDING and s.spent > 0 and now - s.time < period then
      s.time = s.time + period
      s.extra = s.spent
    else
      if algorithm == MONTHLY then
        s.time = month_end(now)
      elseif algorithm == FIRST_REQUEST then
        s.time = now + period
      elseif algorithm ~= ON_CALENDAR then -- only the rule knows where a calendar's window ends
        s.time = now - now % period + period
      end
      s.extra = 0
    end
    s.spent = 0
  end
  if s.extra == 0 then
    return s.spent
  end

  -- The previous window counts by the share of it that the last period still covers. That
  -- is rounded to the nearest token, and a tie goes to the client.
  local share, rest = mul_div(s.extra, min(s.time - now, period), period)
  if rest > period - rest then
    share = share + 1
  end
  return s.spent + share
end

-- expires returns the time from which s decides as a fresh state does.
local function expires(s)
  local idle_at = 0
  if s.algorithm == BUCKET then
    if s.spent > 0 then
      idle_at = s.time + mul_div_up(s.spent, s.period, s.tokens)
    end
  elseif s.algorithm == SLIDING and s.spent > 0 then
    idle_at = s.time + s.period -- this window's count lasts through the next one
  elseif s.spent > 0 or s.extra > 0 then
    idle_at = s.time
  end
  return idle_at > s.lock and idle_at or s.lock
end

-- headroom returns how much more can be counted before a number would overflow.
local function headroom(s, used)
  local MAX_SLIDING_SPENT = 2 ^ 32 - 1
  if s.algorithm == BUCKET then
    local most_refillable = mul_div(MAX_SPAN, s.tokens, s.period)
    return min(MAX_SPENT, most_refillable) - used
  end
  if s.algorithm == SLIDING then
    return MAX_SLIDING_SPENT - s.spent
  end
  return MAX_SPENT - used
end

-- earliest_written returns a time that had already come when s was written.
local function earliest_written(s)
  if s.algorithm == BUCKET then
    return s.time
  end
  return s.time - (s.algorithm == MONTHLY and LONGEST_MONTH or s.period)
end

-- Other rules and other clocks ------------------------------------------------------

-- load_moves returns the twins of internal/meter's move.go and clock.go. Few runs need
-- them, so they are defined only when one does.
local function load_moves()
  local MIN_CLOCK_STEP = 1e6
  local moves = {}

  local function refill_time(rule)
    if rule.algorithm == BUCKET then
      return (mul_div(rule.limit, rule.period, rule.tokens))
    end
    return rule.algorithm == MONTHLY and LONGEST_MONTH or rule.period
  end

  -- follow_clock_back moves the times of s back after a step that is longer than a refill.
  function moves.follow_clock_back(s, rule, now)
    local step = earliest_written(s) - now
    if step > max(MIN_CLOCK_STEP, refill_time(rule)) then
      s.time = s.time - step
      s.lock = max(0, s.lock - step)
      s.changed = true
    end
  end

  local function counts_like(s, rule)
    return s.algorithm == rule.algorithm and s.tokens == rule.tokens and s.period == rule.period
  end

  -- most_carried returns the most tokens that can move to the rule.
  local function most_carried(rule)
    return rule.algorithm == BUCKET and headroom(rule, 0) or rule.limit
  end

  -- exact_usage returns the whole tokens in use, and how much of one has come back, out of
  -- the period. The state must have been advanced to now.
  local function exact_usage(s, now)
    if s.algorithm == BUCKET then
      local refilled, rest = mul_div(now - s.time, s.tokens, s.period)
      return s.spent - refilled, rest
    end
    if s.extra == 0 then
      return s.spent, 0
    end
    local share, rest = mul_div(s.extra, s.time - now, s.period)
    if rest == 0 then
      return s.spent + share, 0
    end
    return s.spent + share + 1, s.period - rest
  end

  -- moved_to returns old as the rule would count it, and how many tokens that is.
  local function moved_to(old, rule, now)
    now = max(now, earliest_written(old))
    advance(old, now)
    local tokens, regained = exact_usage(old, now)

    local s = fresh(rule)
    s.time = rule.window_end
    s.lock = old.lock
    s.blocked = old.blocked
    s.changed = true
    advance(s, now)
    if tokens == 0 or tokens > most_carried(rule) then
      return s, tokens
    end

    -- At one token a period, the part that has come back would take this long.
    local head_start = regained > 0 and mul_div(regained, rule.period, old.period) or 0
    if rule.algorithm == BUCKET then
      s.time = max(0, s.time - floor(head_start / rule.tokens))
      s.spent = tokens
    elseif rule.algorithm == SLIDING then
      s.time = now + rule.period - floor(head_start / tokens)
      s.extra = tokens
    elseif rule.algorithm == FIRST_REQUEST then
      local lends_its_start = old.algorithm == FIRST_REQUEST or old.algorithm == FIXED and old.period == rule.period
      if lends_its_start then
        s.time = s.time - (now - earliest_written(old)) % rule.period
      end
      s.spent = tokens
    else
      s.spent = tokens
    end
    return s, tokens
  end

  -- fits_at returns when the cost fits under the rule's limit, which may be in the past.
  local function fits_at(s, rule, cost)
    local room = rule.limit - cost
    if s.algorithm ~= SLIDING then
      if s.spent <= room then
        return 0
      end
      return s.algorithm == BUCKET and s.time + mul_div_up(s.spent - room, s.period, s.tokens) or s.time
    end

    -- The window's own rule rounds half a token away. Any other rounds up.
    local half = counts_like(s, rule) and 1 or 0
    if s.spent > room then
      return s.time + s.period - mul_div(2 * room + half, s.period, 2 * s.spent)
    end
    if s.spent + s.extra > room then
      return s.time - mul_div(2 * (room - s.spent) + half, s.period, 2 * s.extra)
    end
    return 0
  end

  -- is_worse reports whether the cost fits later in s than in other, or the key is free later.
  local function is_worse(s, other, rule, cost, now)
    cost = min(cost, rule.limit)
    local fits_later = fits_at(s, rule, cost) > max(fits_at(other, rule, cost), now)
    return fits_later or expires(s) > max(expires(other), now)
  end

  -- refresh gives a state that counts like the rule what only the rule knows.
  local function refresh(s, rule, now)
    if rule.algorithm == BUCKET then
      s.extra = rule.tag
    elseif rule.algorithm == ON_CALENDAR and now >= s.time then
      s.time = rule.window_end
      s.spent = 0
    end
  end

  -- meet returns the state that a request under the rule leaves, and the tokens in use.
  function moves.meet(s, rule, cost, now)
    if counts_like(s, rule) then
      refresh(s, rule, now)
      return s, advance(s, now)
    end
    local candidate, tokens = moved_to(s, rule, now)
    if tokens > most_carried(rule) then
      return s, tokens
    end
    local used = advance(candidate, now)
    local fits = used + cost <= rule.limit and s.lock <= now
    if not fits and is_worse(candidate, s, rule, cost, now) then
      return s, tokens
    end
    return candidate, used
  end

  -- for_debt returns the state to which a charge under the rule adds its higher cost.
  function moves.for_debt(s, rule, now)
    if counts_like(s, rule) then
      refresh(s, rule, now)
      return s
    end
    local candidate, tokens = moved_to(s, rule, now)
    return tokens <= rule.limit and candidate or s
  end

  return moves
end

local moves -- set by the first op that needs it

-- Step 1: read the clock and the states ---------------------------------------------

local input = ARGV[1]
local now, grace_millis, position = unpack('<dd', input)
if now == 0 then
  local time = redis.pcall('TIME')
  if time.err then
    return { err = time.err .. '; the script needs TIME, so allow it or use redisstore.WithClock' .. UNCHANGED }
  end
  now = time[1] * 1e6 + time[2]
end

-- states[i] is false if KEYS[i] has no state, and nil if its value can't be read. Lists
-- start with placeholders for one key, since growing a table costs as much as a command.
local states = { false }
local reply = { pack('>I8', now), '' }
-- MGET would be quicker, but shows a key of another type as missing, which would get it overwritten.
for i = 1, #keys do
  local value = command('GET', keys[i])
  if not value then
    states[i] = false
    reply[i + 1] = NO_STATE
  elseif not value.err then
    local s = decode(value)
    states[i] = s
    reply[i + 1] = s and value or UNREADABLE
  elseif value.err:find('^WRONGTYPE') then
    states[i] = nil
    reply[i + 1] = UNREADABLE
  else
    return { err = value.err .. UNCHANGED }
  end
end

-- Step 2: perform the calls on the states -------------------------------------------

-- exhausted reports whether there is room for neither the request's cost nor the usual one.
local function exhausted(op)
  return op.used + min(op.request_cost, op.rule.cost) > op.rule.limit
end

-- spend charges the op's state, and starts a lockout if that leaves no room. That may extend a block.
local function spend(op, tokens)
  if op.rule.uncounted then
    return
  end
  local s = states[op.key]
  s.spent = s.spent + tokens
  s.changed = true
  op.used = op.used + tokens
  if op.rule.lockout > 0 and (s.lock == 0 or s.blocked) and exhausted(op) then
    s.lock = max(s.lock, now + op.rule.lockout)
  end
end

-- is_unusual reports whether another rule wrote s, or a clock that was further on, or whether
-- it needs its calendar's next window.
local function is_unusual(s, rule)
  local same_scale = s.algorithm == rule.algorithm
    and s.tokens == rule.tokens
    and s.period == rule.period
    and (s.algorithm ~= BUCKET or s.extra == rule.tag)
  return not same_scale or s.time - now > rule.reach or s.algorithm == ON_CALENDAR and now >= s.time
end

-- check brings the op's state up to now, and sees if the cost fits. It reports whether the
-- op lets its call through.
local function check(op)
  local key = op.key
  local rule = op.rule
  local s = states[key] or fresh(rule)
  if rule.uncounted then
    op.fits = not s.blocked or s.lock <= now
    return op.fits or rule.dry_run
  end

  if is_unusual(s, rule) then
    moves = moves or load_moves()
    moves.follow_clock_back(s, rule, now)
    s, op.used = moves.meet(s, rule, op.cost, now)
  else
    op.used = advance(s, now)
  end
  states[key] = s

  if s.lock ~= 0 and s.lock <= now then
    s.lock = 0
    s.blocked = false
  end

  op.fits = s.lock == 0 and op.used + op.cost <= rule.limit
  return op.fits or rule.dry_run
end

-- refund gives back as much of the op's charge as still counts under the rule that made it,
-- so that a late refund frees nothing that others spent. It returns how much that is.
local function refund(s, op)
  local rule = op.rule
  local time_left = op.counts_until - max(now, earliest_written(s))
  if time_left <= 0 then
    return 0
  end
  local tokens = -op.cost
  if rule.algorithm == BUCKET then
    tokens = min(tokens, mul_div_up(time_left, rule.tokens, rule.period))
  end

  if s.algorithm ~= SLIDING then
    local credit = min(tokens, op.used)
    s.spent = s.spent - credit
    return credit
  end
  -- A move puts a charge in the previous count.
  local from_current = min(tokens, s.spent)
  local from_previous = min(tokens - from_current, s.extra)
  s.spent = s.spent - from_current
  s.extra = s.extra - from_previous
  return from_current + from_previous
end

-- prepare_change returns the op's state, brought up to now for a change that never refuses.
-- Usage moves to the op's rule only for a charge.
local function prepare_change(op, is_charge)
  local s = states[op.key]
  if not s or expires(s) <= now then
    s = fresh(op.rule)
  end
  if is_unusual(s, op.rule) then
    moves = moves or load_moves()
    moves.follow_clock_back(s, op.rule, now)
    if is_charge then
      s = moves.for_debt(s, op.rule, now)
    end
  end
  states[op.key] = s
  if s.lock ~= 0 and s.lock <= now then
    s.lock = 0
    s.blocked = false
  end
  s.changed = true
  op.used = advance(s, now)
  return s
end

-- adjust corrects an earlier charge by the op's cost, which is negative for a refund.
local function adjust(op)
  if op.rule.uncounted then
    return
  end
  local s = prepare_change(op, op.cost > 0)
  local locked_before = s.lock
  if op.cost > 0 then
    local extra_charge = min(op.cost, headroom(s, op.used))
    spend(op, max(0, extra_charge))
  else
    local credit = refund(s, op)
    op.used = advance(s, now)

    local may_lift_lockout = op.rule.lockout > 0 and (credit > 0 or s.lock == op.locked_until)
    if may_lift_lockout and not s.blocked and not exhausted(op) then
      s.lock = 0
    end
  end

  -- A lockout that began while the server was away takes the place of a new one.
  if op.lock_until ~= 0 then
    s.lock = max(locked_before, op.lock_until)
    if s.lock <= now then
      s.lock = 0
    end
  end
end

-- read_window_end reads a calendar, and returns the end of its window that holds now. That is
-- nil if the caller's clock is so far from this one that none of the spans does.
local function read_window_end()
  local step, first, second, third, last
  step, first, second, third, last, position = unpack('<ddddd', input, position)
  local edges = { first, second, third, last }
  for i = 1, 3 do
    local start, finish = edges[i], edges[i + 1]
    if start <= now and now < finish then
      return step == 0 and finish or min(finish, now - (now - start) % step + step)
    end
  end
  return nil
end

local rules = { false }
local ops = { false } -- the current call's; each call uses the same tables again
while position <= #input do
  -- Read one call.
  local action, op_count
  action, op_count, position = unpack('<dd', input, position)
  local readable = true
  for i = 1, op_count do
    local op = ops[i] or { key = 0, cost = 0, request_cost = 0, rule = 0, used = 0, fits = false }
    ops[i] = op

    local rule_number
    op.key, op.cost, rule_number, position = unpack('<ddd', input, position)
    if not rules[rule_number] then
      local algorithm, limit, cost, tokens, period, lockout, dry_run, uncounted
      algorithm, limit, cost, tokens, period, lockout, dry_run, uncounted, position =
        unpack('<dddddddd', input, position)
      local window_end = 0
      if algorithm == ON_CALENDAR then
        window_end = read_window_end()
      end
      if not window_end then
        local OTHER_TIME = 'OTHERTIME' -- format
        return { err = string.format('%s %d%s', OTHER_TIME, now, UNCHANGED) }
      end
      rules[rule_number] = {
        algorithm = algorithm,
        limit = limit,
        cost = cost,
        tokens = tokens,
        period = period,
        lockout = lockout,
        dry_run = dry_run == 1,
        uncounted = uncounted == 1,
        window_end = window_end,
        tag = algorithm == BUCKET and limit % TAG_MODULUS or 0,
        -- A state's time is at most this far ahead, unless the clock has gone back.
        reach = algorithm == BUCKET and 0 or algorithm == MONTHLY and LONGEST_MONTH or period,
      }
    end
    op.rule = rules[rule_number]

    if action == ADJUST then
      op.request_cost, op.counts_until, op.locked_until, op.lock_until, position = unpack('<dddd', input, position)
    elseif action == BLOCK then
      op.block_for, position = unpack('<d', input, position)
    end
    if action ~= ADJUST or op.request_cost == 0 then -- what is written back has no receipt
      op.request_cost = op.cost
    end
    if states[op.key] == nil then
      readable = false
    end
  end

  -- Perform it. A call that touches an unreadable state changes nothing, unless it is a RESET.
  if readable and (action == TAKE or action == DECLINE) then
    local allowed = action == TAKE
    for i = 1, op_count do
      local passes = check(ops[i])
      allowed = allowed and passes
    end
    if allowed then
      for i = 1, op_count do
        local op = ops[i]
        if op.fits then -- a dry run passes without fitting
          spend(op, op.cost)
        end
      end
    end
  elseif readable and action == ADJUST then
    for i = 1, op_count do
      adjust(ops[i])
    end
  elseif readable and action == BLOCK then
    for i = 1, op_count do
      local s = prepare_change(ops[i], false)
      s.lock = max(s.lock, now + ops[i].block_for)
      s.blocked = true
    end
  elseif action == RESET then
    for i = 1, op_count do
      local s = fresh(ops[i].rule)
      s.changed = true
      states[ops[i].key] = s
    end
  end
end

-- Step 3: save the states that changed ----------------------------------------------

local wrote = false

-- failure returns the script's result when the server refuses a write.
local function failure(err)
  if wrote then
    return { err = 'ERR only some states were saved: ' .. err }
  end
  if err:find('OOM command not allowed', 1, true) then
    return table.concat(reply) .. FULL
  end
  return { err = err .. UNCHANGED }
end

-- A script doesn't roll back, so nothing is written until all is decided.
local format = string.format
local any_expired = false
for i = 1, #keys do
  local s = states[i]
  if s and s.changed then
    local life = expires(s) - now
    if life > 0 then
      local NO_NANOS = 0
      local version = (s.blocked or s.algorithm > MONTHLY) and 2 or 1
      local value = pack(STATE_LAYOUT,
        version, s.algorithm, s.tokens, s.period, s.time, NO_NANOS, s.spent, s.extra, s.lock, NO_NANOS)
      if version == 2 then
        value = value .. (s.blocked and '\1' or '\0')
      end
      local life_millis = (life - life % 1000) / 1000 + grace_millis
      local result = command('SET', keys[i], value, 'PX', format('%d', life_millis))
      if result.err then
        return failure(result.err)
      end
      wrote = true
      s.changed = false
    else
      any_expired = true
    end
  end
end
if not any_expired then
  return table.concat(reply)
end

-- The states that are still marked have expired. Deleting them comes last, as a server
-- that is out of memory refuses only a script's first write.
for i = 1, #keys do
  local s = states[i]
  if s and s.changed then
    local result = command('DEL', keys[i])
    if type(result) == 'table' then
      return failure(result.err)
    end
    wrote = true
  end
end

return table.concat(reply)
