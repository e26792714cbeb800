package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A pageReply is the part of the status page's JSON that these tests read.
type pageReply struct {
	status int

	Error  string
	Lookup struct{ Usage usageRows }
	Change struct {
		Failed bool
		Before usageRows
	}
	Store struct {
		Shared, Healthy bool
		Error           string
		Backlog         struct{ Keys, Tokens int }
	}
	MostRefused []struct{ Key, Row string } `json:"most_refused"`
}

type usageRows []struct {
	Policy, Key      string
	Limit, Remaining int
	Allowed, Blocked bool
	Unread           bool
	DryRun           bool   `json:"dry_run"`
	LockedUntil      string `json:"locked_until"`
}

// String sums up the rows, as "daily: 48 of 50; login: 0 of 5, locked out".
func (rows usageRows) String() string {
	var lines []string
	for _, row := range rows {
		name := row.Policy
		if row.Key != "" {
			name += " of " + row.Key
		}
		left := fmt.Sprintf("%d of %d", row.Remaining, row.Limit)
		switch {
		case row.Unread:
			left = "not known"
		case row.Blocked:
			left += ", blocked"
		case row.LockedUntil != "":
			left += ", locked out"
		case !row.Allowed && row.DryRun:
			left += ", would be refused"
		case !row.Allowed:
			left += ", refused"
		}
		lines = append(lines, name+": "+left)
	}
	return strings.Join(lines, "; ")
}

// askPage posts a form to the status page at path, or gets the page if the form is "".
func (c client) askPage(path, form string) pageReply {
	c.t.Helper()
	request := "GET " + path + "?format=json"
	if form != "" {
		request = "POST " + path + "?format=json " + form
	}
	r := c.do(request)
	reply := pageReply{status: r.status}
	if err := json.Unmarshal([]byte(r.body), &reply); err != nil {
		c.t.Fatalf("%s: status %d, %v:\n%s", request, r.status, err, r.body)
	}
	return reply
}
