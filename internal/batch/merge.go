package batch

import (
	"crypto/sha256"
	"fmt"
	"regexp"

	"github.com/ratelimit/ratelimit/driver"
)

// A Row is one stored state, which any number of a batch's calls may touch.
type Row struct {
	Policy  string
	Key     string
	State   driver.State
	Err     error // State couldn't be read
	Changed bool
}

// Load sets the row from its stored form, which is empty if there is none.
func (r *Row) Load(stored []byte) {
	if len(stored) > 0 {
		r.Err = r.State.UnmarshalBinary(stored)
	}
}

// Merged is some calls and the distinct rows that they touch.
type Merged struct {
	Calls []*Call
	Rows  []Row
	RowOf []int // for each op of each call in turn, its index in Rows
}

// Merge finds the rows of the calls.
func Merge(calls []*Call) Merged {
	m := Merged{calls, make([]Row, 0, len(calls)), make([]int, 0, len(calls))}
	byHash := make(map[uint64]int, len(calls))
	for _, call := range calls {
		for i := range call.Ops {
			op := &call.Ops[i]
			hash := op.Rule.Hash(op.Key)
			row, known := byHash[hash]
			if !known {
				row, byHash[hash] = len(m.Rows), len(m.Rows)
				m.Rows = append(m.Rows, Row{Policy: op.Rule.Name, Key: op.Key})
			}
			m.RowOf = append(m.RowOf, row)
		}
	}
	return m
}

// Apply decides the calls in turn on the loaded rows. A call that touches a row
// that couldn't be read fails and changes nothing, unless it is a Reset.
func (m *Merged) Apply(now int64) {
	rest := m.RowOf
	for _, call := range m.Calls {
		rows := rest[:len(call.Ops)]
		rest, call.Err = rest[len(rows):], nil
		for i, index := range rows {
			row := &m.Rows[index]
			if call.Ops[i].State = row.State; row.Err != nil && call.Action != driver.Reset {
				call.Err = fmt.Errorf("policy %q: %w", row.Policy, row.Err)
			}
		}
		if call.Err != nil {
			continue
		}
		driver.Apply(call.Action, call.Ops, now)
		for i, index := range rows {
			if op, row := &call.Ops[i], &m.Rows[index]; op.Changed {
				row.State, row.Err, row.Changed = op.State, nil, true
			}
		}
	}
}

// Digest returns the first 128 bits of the SHA-256 of the parts, with a NUL between
// them. Only the last may hold a NUL itself.
func Digest(parts ...string) [16]byte {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(append(text, part...), 0)
	}
	sum := sha256.Sum256(text[:len(text)-1])
	return [16]byte(sum[:])
}

var validNamespace = regexp.MustCompile(`^[ -z|~]{1,128}$`)

// CheckNamespace says what is wrong with a namespace. Braces would choose a Redis slot.
func CheckNamespace(namespace string) error {
	if !validNamespace.MatchString(namespace) {
		return fmt.Errorf("namespace %.128q: pass your service's name, in 1 to 128 printable ASCII characters with no braces", namespace)
	}
	return nil
}
