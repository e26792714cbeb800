package ratelimit

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
)

// A wrong argument panics at start-up, since a limiter that silently does nothing is
// found out only during an attack.

func mustNotBeNil(caller, what string, value any) {
	if isNil(value) {
		panic(fmt.Sprintf("ratelimit: %s: the %s is nil; pass one", caller, what))
	}
}

// isNil also sees a nil pointer or function inside an interface.
func isNil(value any) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Pointer, reflect.Func:
		return v.IsNil()
	default:
		return value == nil
	}
}

// headerDelimiters are the printable characters that HTTP forbids in a header's name.
const headerDelimiters = ` "(),/:;<=>?@[\]{}`

// mustBeHeaderName returns the name in canonical form.
func mustBeHeaderName(caller, name string) string {
	name = strings.TrimSpace(name)
	if name == "" || strings.ContainsFunc(name, isUnprintable) || strings.ContainsAny(name, headerDelimiters) {
		panic(fmt.Sprintf("ratelimit: %s: %q is not a header name; pass the name alone, with no colon or spaces",
			caller, name))
	}
	return http.CanonicalHeaderKey(name)
}
