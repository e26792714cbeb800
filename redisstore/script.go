package redisstore

import (
	"crypto/sha1"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// This file is the Go side of script.lua: the input that the script is given, and its
// reply. The top of script.lua describes both layouts.

//go:embed script.lua
var script string

var scriptHash = fmt.Sprintf("%x", sha1.Sum([]byte(script)))

// Format: these numbers must match script.lua, and those of the algorithms are also
// stored, so they never change. They aren't taken from package driver, because a user
// can upgrade that to a version with actions and algorithms that this script lacks.
const (
	scriptTake    = 0
	scriptDecline = 1
	scriptPeek    = 2 // never sent: a Peek needs only the states, which every reply has
	scriptAdjust  = 3
	scriptReset   = 4
	scriptBlock   = 5

	scriptBucket       = 0
	scriptFixed        = 1
	scriptSliding      = 2
	scriptMonthly      = 3
	scriptOnCalendar   = 4
	scriptFirstRequest = 5
)

// notInScript stands for an action or an algorithm that the script doesn't know.
const notInScript = -1

// Format: the parts of the reply, which must match script.lua.
const (
	replyTimeSize   = 8
	replyTimeBound  = 1 << 53 // in microseconds; no later time can be stored
	replyStateSize  = 42      // of format version 1; version 2 has one more byte
	replyNoState    = 0       // one byte in place of a state
	replyUnreadable = '?'     // one byte in place of a state
	replyFull       = "!"     // after the states, if the server had no room for the changes

	// errorUnchanged ends the text of an error that the script met before its first write.
	errorUnchanged = "; nothing was changed"
	// errorOtherTime is the script's error if a calendar's spans miss the server's time, which
	// it gives in microseconds.
	errorOtherTime = "OTHERTIME %d"
)

// A key outlives its state by this much, so that it never goes early: Redis
// expires by milliseconds, and callers' clocks disagree.
const (
	serverClockGrace = 10 * time.Millisecond
	callerClockGrace = time.Minute
)

func actionNumber(action driver.Action) int64 {
	switch action {
	case driver.Take:
		return scriptTake
	case driver.Decline:
		return scriptDecline
	case driver.Peek:
		return scriptPeek
	case driver.Adjust:
		return scriptAdjust
	case driver.Reset:
		return scriptReset
	case driver.Block:
		return scriptBlock
	default:
		return notInScript
	}
}

func algorithmNumber(algorithm driver.Algorithm) int64 {
	switch algorithm {
	case driver.Bucket:
		return scriptBucket
	case driver.Fixed:
		return scriptFixed
	case driver.Sliding:
		return scriptSliding
	case driver.Monthly:
		return scriptMonthly
	case driver.OnCalendar:
		return scriptOnCalendar
	case driver.FirstRequest:
		return scriptFirstRequest
	default:
		return notInScript
	}
}

// checkScriptKnows returns an error unless the script can perform the call.
func checkScriptKnows(action driver.Action, ops []driver.Op) error {
	const advice = "is unknown to this version of redisstore; upgrade it to match the ratelimit module"
	if actionNumber(action) == notInScript {
		return fmt.Errorf("%w: action %d %s", driver.ErrUnsupported, action, advice)
	}
	for i := range ops {
		rule := ops[i].Rule
		if algorithmNumber(rule.Algorithm) == notInScript {
			return fmt.Errorf("policy %q: %w: algorithm %d %s", rule.Name, driver.ErrUnsupported, rule.Algorithm, advice)
		}
	}
	return nil
}

// encodeInput writes the script's one argument, a list of doubles.
func (s *Store) encodeInput(batch *driver.Batch) []byte {
	input := make([]byte, 0, usualInputSize(batch))
	now := s.likelyServerTime()
	if s.clock == nil {
		const askTheServer = 0
		input = appendNumbers(input, askTheServer, serverClockGrace.Milliseconds())
	} else {
		input = appendNumbers(input, now.UnixMicro(), callerClockGrace.Milliseconds())
	}

	// A rule is sent once, and after that only its number. Lua counts rules and keys from 1.
	ruleNumbers := map[*driver.Rule]int64{}
	for _, call := range batch.Calls {
		if call.Action == driver.Peek {
			continue
		}
		input = appendNumbers(input, actionNumber(call.Action), int64(len(call.Ops)))

		for i, row := range batch.RowsOf(call) {
			op := &call.Ops[i]
			keyNumber := int64(row + 1)
			ruleNumber, ruleSent := ruleNumbers[op.Rule]
			if !ruleSent {
				ruleNumber = int64(len(ruleNumbers) + 1)
				ruleNumbers[op.Rule] = ruleNumber
			}

			input = appendNumbers(input, keyNumber, op.Cost, ruleNumber)
			if !ruleSent {
				input = appendRule(input, op.Rule)
			}
			if !ruleSent && op.Rule.Calendar != nil {
				input = appendCalendar(input, op.Rule.Calendar, now)
			}
			if call.Action == driver.Adjust {
				input = appendReceipt(input, op.Receipt)
				input = appendNumbers(input, op.LockUntil/int64(time.Microsecond))
			}
			if call.Action == driver.Block {
				input = appendNumbers(input, op.BlockFor.Microseconds())
			}
		}
	}
	return input
}

// usualInputSize is enough bytes for a batch of Takes under one rule.
func usualInputSize(batch *driver.Batch) int {
	const (
		headerAndRuleSize = 88
		callOfOneOpSize   = 40
	)
	size := headerAndRuleSize
	for _, call := range batch.Calls {
		size += callOfOneOpSize * len(call.Ops)
	}
	return size
}

func appendRule(input []byte, rule *driver.Rule) []byte {
	return appendNumbers(input,
		algorithmNumber(rule.Algorithm),
		rule.Limit,
		rule.Cost,
		rule.Tokens,
		rule.Period.Microseconds(),
		rule.Lockout.Microseconds(),
		flag(rule.DryRun),
		flag(rule.Uncounted),
	)
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// appendCalendar gives the script three spans to choose from by its own clock. That allows for
// clocks that are at least half an hour apart.
func appendCalendar(input []byte, calendar *driver.Calendar, now time.Time) []byte {
	start, end := calendar.Span(now.UnixNano())
	startBefore, _ := calendar.Span(start - 1)
	_, endAfter := calendar.Span(end)
	input = appendNumbers(input, calendar.Step().Microseconds())
	for _, edge := range []int64{startBefore, start, end, endAfter} {
		input = appendNumbers(input, edge/int64(time.Microsecond))
	}
	return input
}

// likelyServerTime returns what the script's clock will show, as far as this process can tell.
func (s *Store) likelyServerTime() time.Time {
	if s.clock != nil {
		return s.clock()
	}
	return time.Now().Add(time.Duration(s.serverLead.Load()))
}

func appendReceipt(input []byte, receipt driver.Receipt) []byte {
	return appendNumbers(input,
		receipt.Cost,
		receipt.Until/int64(time.Microsecond),
		receipt.LockedUntil/int64(time.Microsecond),
	)
}

func appendNumbers(input []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		input = binary.LittleEndian.AppendUint64(input, math.Float64bits(float64(n)))
	}
	return input
}

var (
	errShortReply = errors.New("the script's reply is cut short")
	errReplyTime  = errors.New("the script's time is after the year 2255; check the server's clock, or WithClock's")
)

// applyReply works out the calls' answers from the time and the states that the script
// found. So the script has only to change the states as package driver would.
func applyReply(batch *driver.Batch, reply []byte) error {
	if len(reply) < replyTimeSize {
		return errShortReply
	}
	nowMicros := binary.BigEndian.Uint64(reply)
	if nowMicros >= replyTimeBound {
		return errReplyTime
	}
	rest := reply[replyTimeSize:]

	for i := range batch.Rows {
		if len(rest) == 0 {
			return errShortReply
		}
		row := &batch.Rows[i]
		switch rest[0] {
		case replyNoState:
			rest = rest[1:]
		case replyUnreadable:
			row.Load(rest[:1]) // the marker is no state either, so this makes the row unreadable
			rest = rest[1:]
		default:
			size := replyStateSize
			if version := rest[0]; version == 2 {
				size++
			}
			if len(rest) < size {
				return errShortReply
			}
			row.Load(rest[:size])
			rest = rest[size:]
		}
	}

	now := int64(nowMicros) * int64(time.Microsecond)
	if string(rest) == replyFull {
		applyWithoutSaving(batch, now)
	} else {
		batch.Apply(now)
	}
	return nil
}

// applyWithoutSaving answers the calls of a batch that a full server only read. A spent key
// is still refused, and the calls that need a write fail.
func applyWithoutSaving(batch *driver.Batch, now int64) {
	stored := slices.Clone(batch.Rows)
	for i, call := range batch.Calls {
		alone := *batch
		alone.Calls = batch.Calls[i : i+1]
		alone.Apply(now)
		for _, row := range batch.RowsOf(call) {
			batch.Rows[row] = stored[row]
		}

		refused := call.Action == driver.Take && anyRefuses(call.Ops)
		if call.Err == nil && !refused && !onlyAsks(call.Action) {
			call.Err = errFull
		}
	}
}

// onlyAsks reports whether the action never charges or frees anything.
func onlyAsks(action driver.Action) bool {
	return action == driver.Peek || action == driver.Decline
}

func anyRefuses(ops []driver.Op) bool {
	for i := range ops {
		if ops[i].Refuses() {
			return true
		}
	}
	return false
}
