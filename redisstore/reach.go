package redisstore

import "github.com/ratelimit/ratelimit/driver"

// A reach says which keys one script can read and write together.
type reach int

const (
	reachesOneKey reach = iota // behind a proxy that ignores hash tags
	reachesOneTag              // one caller's policies, as on a Cluster
	reachesAll                 // on a single server
)

// A group identifies the ops that can share a script.
type group struct {
	tag    string
	policy string
}

func (r reach) groupOf(op *driver.Op) group {
	switch r {
	case reachesAll:
		return group{}
	case reachesOneTag:
		return group{tag: op.Key}
	default:
		return group{tag: op.Key, policy: op.Rule.Name}
	}
}

// covers reports whether one script reaches the keys of all the ops.
func (r reach) covers(ops []driver.Op) bool {
	for i := 1; i < len(ops); i++ {
		if r.groupOf(&ops[i]) != r.groupOf(&ops[0]) {
			return false
		}
	}
	return true
}

// partition splits items into lists that each share a group. It keeps their order.
func partition[T any](items []T, groupOf func(T) group) [][]T {
	var lists [][]T
	listOfGroup := make(map[group]int, len(items))
	for _, item := range items {
		g := groupOf(item)
		i, known := listOfGroup[g]
		if !known {
			i = len(lists)
			listOfGroup[g] = i
			lists = append(lists, nil)
		}
		lists[i] = append(lists[i], item)
	}
	return lists
}
