package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit"
)

// maxLimits bounds a look-up, which is one call to the store.
const maxLimits = 200

// A limit is one count that is kept for a key: a row of a look-up.
type limit struct {
	name  string          // that the usage belongs to, in lower case
	check ratelimit.Check // reaches the count
	// plans is empty if the check is the one that applies. Otherwise it names the policies that might.
	plans []string
	// ofPlansAlone is set for a name such as "daily", if only "daily.free" and "daily.pro" exist.
	// Those may be its plans, or limits of their own, and only what was spent can tell.
	ofPlansAlone bool
}

var errChecks = errors.New("the service couldn't say which checks apply")

// limitsOf returns a subject's limits, and how many more there are.
func (h *handler) limitsOf(ctx context.Context, s *subject, policies ratelimit.Policies) (limits []limit, omitted int, err error) {
	if h.checks != nil {
		checks, err := h.checks(ctx, s.key)
		if err != nil {
			return nil, 0, fmt.Errorf("%w: %w", errChecks, err)
		}
		for _, check := range checks {
			if l := limitOf(check); s.asksAbout(l) {
				limits = append(limits, l)
			}
		}
	}

	if len(limits) == 0 && s.listed != nil {
		limits = []limit{limitOf(*s.listed)}
	}
	if len(limits) == 0 {
		limits = h.possibleLimits(s, policies)
	}
	if len(limits) == 0 {
		return nil, 0, fmt.Errorf("%w %.128q", ratelimit.ErrUnknownPolicy, s.policy)
	}
	shown := min(len(limits), maxLimits)
	return limits[:shown], len(limits) - shown, nil
}

// asksAbout reports whether one of the service's own checks is what the viewer asks about. It
// counts for more than a plan that the viewer names, or that the key had when it was refused.
func (s *subject) asksAbout(l limit) bool {
	if s.listed != nil {
		return l.name == limitOf(*s.listed).name && l.check.Key == s.key
	}
	return s.policy == "" || s.policy == l.name || strings.HasPrefix(s.policy, l.name+".")
}

func limitOf(check ratelimit.Check) limit {
	check.Cost = 0 // The page asks about a usual request.
	return limit{name: strings.ToLower(cmp.Or(check.Policy, "default")), check: check}
}

// possibleLimits returns a limit for each count that the key could have, sorted by name.
func (h *handler) possibleLimits(s *subject, policies ratelimit.Policies) []limit {
	exists := lowerCaseNames(policies)

	// A dry run may count apart from the plans beside it.
	type count struct{ name, dryRun string }
	byCount := map[count]*limit{}
	for _, label := range slices.Sorted(maps.Keys(policies)) {
		for _, l := range waysToReach(strings.ToLower(label), exists) {
			if s.policy != "" && s.policy != l.name && !strings.EqualFold(s.policy, label) {
				continue
			}
			id := count{name: l.name}
			if policies[label].DryRun {
				id.dryRun = label
			}
			if byCount[id] == nil {
				l.check.Key = s.key
				byCount[id] = &l
			}
			byCount[id].plans = append(byCount[id].plans, label)
		}
	}

	limits := make([]limit, 0, len(byCount))
	for _, l := range byCount {
		if len(l.plans) == 1 && !h.hasSeenOverride(l.plans[0]) {
			l.plans = nil
		}
		limits = append(limits, *l)
	}
	slices.SortFunc(limits, func(a, b limit) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.check.Plan, b.check.Plan))
	})
	return limits
}

func lowerCaseNames(policies ratelimit.Policies) map[string]bool {
	names := make(map[string]bool, len(policies))
	for label := range policies {
		names[strings.ToLower(label)] = true
	}
	return names
}

// waysToReach returns a limit for each name under which a policy's usage can be kept. That is the
// first part of its name that is a policy too. Before that, a check can name any part, and give
// the rest as its plan.
func waysToReach(label string, exists map[string]bool) (ways []limit) {
	for dot := 1; dot < len(label); dot++ {
		if label[dot] != '.' {
			continue
		}
		name, plan := label[:dot], label[dot+1:]
		ways = append(ways, limit{name: name, check: ratelimit.Check{Policy: name, Plan: plan}, ofPlansAlone: !exists[name]})
		if exists[name] {
			return ways
		}
	}
	return append(ways, limit{name: label, check: ratelimit.Check{Policy: label}})
}

func checksOf(limits []limit) []ratelimit.Check {
	checks := make([]ratelimit.Check, len(limits))
	for i, l := range limits {
		checks[i] = l.check
	}
	return checks
}
