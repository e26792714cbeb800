package admin

import (
	"context"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
)

// shownPlans is how many plans a row names, if it can't tell which applies.
const shownPlans = 5

// A lookup is where one key stands.
type lookup struct {
	Key     string  `json:"key"` // as describeKey shows it
	Usage   []usage `json:"usage"`
	Omitted int     `json:"omitted_limits,omitempty"`
	Partial bool    `json:"-"` // it is of one policy, and the key may have others

	everyReading []usage // Usage, with the rows that are left out of it
}

// A usage is where a key stands under one limit.
type usage struct {
	Policy string `json:"policy"`
	Key    string `json:"key,omitempty"` // if it isn't the one that was looked up
	DryRun bool   `json:"dry_run,omitempty"`
	Unread bool   `json:"unread,omitempty"` // the store didn't answer
	Used   int    `json:"used"`

	LockedUntil time.Time `json:"locked_until,omitzero"`
	Blocked     bool      `json:"blocked,omitempty"`

	// Either the limit is known, or these are some of the policies that might apply.
	*standing
	Plans     []string `json:"possible_policies,omitempty"`
	MorePlans int      `json:"more_possible_policies,omitempty"`

	limit limit
}

// A standing is what a known limit makes of a key's usage.
type standing struct {
	Text       string  `json:"rule"`
	Allowed    bool    `json:"allowed"`
	Unlimited  bool    `json:"unlimited,omitempty"`
	Limit      int     `json:"limit"`
	Remaining  int     `json:"remaining"`
	RetryAfter seconds `json:"retry_after_seconds"`
	ResetAfter seconds `json:"reset_after_seconds"`
}

// ID stands for the row's name and key in a form.
func (u usage) ID() string {
	return strconv.FormatUint(maphash.Comparable(rowSeed, [2]string{u.limit.name, u.limit.check.Key}), 36)
}

// Standing returns nil if the limit isn't known.
func (u usage) Standing() *standing { return u.standing }

func (u usage) hasSpent() bool { return u.Used > 0 || !u.LockedUntil.IsZero() }

// seconds is a duration that is a number in JSON, and text such as "1m30s" in HTML.
type seconds int64

func roundUpToSeconds(d time.Duration) seconds {
	return seconds(math.Ceil(d.Seconds()))
}

func (s seconds) String() string {
	return (time.Duration(s) * time.Second).String()
}

// lookUp reads where a subject stands. If the store fails, it returns the limits as well as the
// error, since a reset is the cure for a state that can't be read.
func (h *handler) lookUp(ctx context.Context, s *subject) (*lookup, error) {
	policies := h.limiter.Policies()
	limits, omitted, err := h.limitsOf(ctx, s, policies)
	if err != nil {
		return nil, err
	}
	read, err := h.limiter.Usage(ctx, checksOf(limits)...)

	found := &lookup{Omitted: omitted, Partial: s.listed != nil || s.policy != ""}
	found.Key, _ = h.describeKey(s.key)
	for i, l := range limits {
		row := usage{Policy: l.name, Unread: err != nil, limit: l}
		if l.check.Key != s.key {
			row.Key, _ = h.describeKey(l.check.Key)
		}
		if err == nil {
			row.fillIn(read[i], policies)
		}
		found.Usage = append(found.Usage, row)
	}
	found.everyReading = slices.Clone(found.Usage)
	if err == nil {
		found.Usage = withoutUnusedReadings(found.Usage)
	}
	return found, err
}

func (u *usage) fillIn(read ratelimit.Usage, policies ratelimit.Policies) {
	policy := policies[read.Policy]
	u.DryRun = policy.DryRun
	if override := u.limit.check.Override; override != nil {
		policy = *override
		u.DryRun = u.DryRun || override.DryRun
	}
	u.Used = read.Used
	u.Blocked = read.Blocked
	if read.LockedFor > 0 {
		u.LockedUntil = time.Now().Add(read.LockedFor).UTC().Round(time.Second)
	}

	if plans := u.limit.plans; len(plans) > 0 {
		u.Plans = plans[:min(len(plans), shownPlans)]
		u.MorePlans = len(plans) - len(u.Plans)
		return
	}
	u.Policy = read.Policy
	u.standing = &standing{
		Text:       policy.String(),
		Allowed:    read.RetryAfter == 0 && (read.Unlimited || read.Remaining > 0),
		Unlimited:  read.Unlimited,
		Limit:      read.Limit,
		Remaining:  read.Remaining,
		RetryAfter: roundUpToSeconds(read.RetryAfter),
		ResetAfter: roundUpToSeconds(read.ResetAfter),
	}
	if read.Limit == 0 && !read.Unlimited {
		u.Text = ratelimit.Deny().String() // An override of 0 doesn't print.
	}
}

// withoutUnusedReadings leaves one row for each limit. Policies such as "daily.free" and
// "daily.pro" are taken for the plans of "daily" if that has anything spent, and otherwise for
// limits of their own.
func withoutUnusedReadings(rows []usage) []usage {
	var namesInUse []string
	for _, row := range rows {
		if row.limit.ofPlansAlone && row.hasSpent() {
			namesInUse = append(namesInUse, row.limit.name+".")
		}
	}
	kept := slices.DeleteFunc(slices.Clone(rows), func(row usage) bool {
		isPlan := slices.ContainsFunc(namesInUse, func(prefix string) bool { return strings.HasPrefix(row.limit.name, prefix) })
		return !row.hasSpent() && (row.limit.ofPlansAlone || isPlan)
	})
	if len(kept) == 0 {
		return rows // The viewer asked for such a name.
	}
	return kept
}
