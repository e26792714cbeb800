package ratelimit

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	"golang.org/x/time/rate"
)

// UserIDKeyFunc keys by the value that your authentication put in the request's
// context, as "user:<value>". The value is a fmt.Stringer, string, number or
// array, or a pointer to one.
//
// If the value is absent, nil or empty, the key is the client's address. A value of
// any other type might print differently on each request, so it too gives the
// client's address, and a warning is logged.
func UserIDKeyFunc(ctxKey any) KeyFunc {
	if ctxKey == nil || !reflect.TypeOf(ctxKey).Comparable() {
		panic("ratelimit: UserIDKeyFunc: pass the key that was given to context.WithValue")
	}
	warning := &rate.Sometimes{Interval: warningInterval}
	anyKeyFuncLogs.Store(true)

	return func(r *http.Request) string {
		value := r.Context().Value(ctxKey)
		id, ok := formatUserID(value)
		if !ok {
			warning.Do(func() {
				loggerFor(r).WarnContext(r.Context(),
					"ratelimit: UserIDKeyFunc can't use this context value and keys by IP instead; "+
						"store a string, a number or a fmt.Stringer",
					"type", fmt.Sprintf("%T", value))
			})
		}
		if id == "" {
			return fallbackKey(r)
		}
		return "user:" + id
	}
}

// formatUserID prints a context value, and gives "" for one that is nil or empty. It
// returns "" and false if the value's type can't be used as an ID.
func formatUserID(value any) (id string, ok bool) {
	// The usual types need no reflection.
	switch value := value.(type) {
	case string:
		return value, true
	case int:
		return strconv.Itoa(value), true
	case int64:
		return strconv.FormatInt(value, 10), true
	}

	if isNil(value) {
		return "", true
	}
	v := reflect.ValueOf(value)

	if stringer, ok := value.(fmt.Stringer); ok {
		// An empty slice is no ID, even if it prints as something: net.IP gives "<nil>".
		if v.Kind() == reflect.Slice && v.Len() == 0 {
			return "", true
		}
		return stringer.String(), true
	}

	target := reflect.Indirect(v)
	if !printsStably(target.Type()) {
		return "", false
	}
	// A number from JSON, as in a JWT's claims, is a float64, which fmt prints as 1.234567e+06.
	if target.CanFloat() {
		return strconv.FormatFloat(target.Float(), 'f', -1, target.Type().Bits()), true
	}
	return fmt.Sprint(target.Interface()), true
}

// printsStably reports whether t is a string, a number or an array of them. Other
// types may hold a pointer, which prints as an address that changes between requests.
func printsStably(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.String,
		reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr,
		reflect.Float32, reflect.Float64:
		return true
	case reflect.Array:
		return printsStably(t.Elem())
	default:
		return false
	}
}
