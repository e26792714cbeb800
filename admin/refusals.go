package admin

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

const (
	// maxLists bounds memory. Further policies share a list, until one has had no refusals for a while.
	maxLists = 32

	// A dry run is watched through a whole day before it is enforced.
	spanOfRefusals = 10 * time.Minute
	spanOfDryRuns  = 24 * time.Hour
)

// refusals has a list of the most refused keys for each policy, so that a flood on one can't
// hide who is locked out of another. Its zero value is ready, and it is safe for concurrent use.
type refusals struct {
	mu    sync.RWMutex
	lists map[listID]*topKeys
}

type listID struct {
	policy string // as checks name it, with no plan; "" for all that have no list of their own
	dryRun bool
}

// checkBehind returns the check that an event is about.
func checkBehind(e *ratelimit.Event) ratelimit.Check {
	check := ratelimit.Check{Policy: e.Policy, Key: e.Key, Override: e.Override}
	dot := len(e.Policy) - len(e.Plan) - 1
	if e.Plan != "" && dot > 0 && e.Policy[dot] == '.' && strings.EqualFold(e.Policy[dot+1:], e.Plan) {
		check.Policy, check.Plan = e.Policy[:dot], e.Policy[dot+1:]
	}
	return check
}

func (rs *refusals) add(e *ratelimit.Event, uptime time.Duration, describe func(key string) (label string, exact bool)) {
	check := checkBehind(e)
	rs.listFor(listID{policy: check.Policy, dryRun: e.Result == ratelimit.WouldRefuse}, uptime).add(e, check, uptime, describe)
}

func (rs *refusals) listFor(id listID, uptime time.Duration) *topKeys {
	rs.mu.RLock()
	list := rs.lists[id]
	rs.mu.RUnlock()
	if list != nil {
		return list
	}

	rs.mu.Lock()
	defer rs.mu.Unlock()
	if len(rs.lists) >= maxLists {
		maps.DeleteFunc(rs.lists, func(_ listID, list *topKeys) bool { return list.isEmpty(uptime) })
	}
	if rs.lists[id] == nil && len(rs.lists) >= maxLists {
		id.policy = ""
	}
	if rs.lists[id] == nil {
		rs.addList(id)
	}
	return rs.lists[id]
}

func (rs *refusals) addList(id listID) {
	list := &topKeys{spanLength: spanOfRefusals}
	if id.dryRun {
		list.spanLength = spanOfDryRuns
	}
	if rs.lists == nil {
		rs.lists = map[listID]*topKeys{}
	}
	rs.lists[id] = list
}

func (rs *refusals) all() map[listID]*topKeys {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return maps.Clone(rs.lists)
}

// A refusedList is one policy's part of the page's most refused keys.
type refusedList struct {
	Policy   string       `json:"policy"` // "" stands for all others
	DryRun   bool         `json:"dry_run"`
	Total    int64        `json:"total"`
	Unlisted int64        `json:"not_listed"` // of the total, those that no listed key is known to have
	MoreKeys int          `json:"more_keys"`  // at least this many keys are left out
	Keys     []refusedKey `json:"-"`
}

// shown returns the lists that aren't empty, those of dry runs last.
func (rs *refusals) shown(uptime time.Duration) []refusedList {
	lists := []refusedList{} // In JSON, nil would be null instead of an empty list.
	for id, top := range rs.all() {
		keys, total := top.list(uptime)
		list := refusedList{Policy: id.policy, DryRun: id.dryRun, Total: total, Unlisted: total}
		list.Keys = keys[:min(len(keys), shownKeys)]
		list.MoreKeys = len(keys) - len(list.Keys)
		for _, key := range list.Keys {
			list.Unlisted -= key.AtLeast
		}
		if total > 0 {
			lists = append(lists, list)
		}
	}
	slices.SortFunc(lists, func(a, b refusedList) int {
		if a.DryRun != b.DryRun && a.DryRun {
			return 1
		}
		if a.DryRun != b.DryRun {
			return -1
		}
		return cmp.Compare(a.Policy, b.Policy)
	})
	return lists
}

// checkOf returns the check behind a listed key.
func (rs *refusals) checkOf(row string) (ratelimit.Check, error) {
	for _, list := range rs.all() {
		if check, found := list.checkOf(row); found {
			return check, nil
		}
	}
	return ratelimit.Check{}, errors.New("this process no longer lists that key, or another replica did; enter the key itself")
}
