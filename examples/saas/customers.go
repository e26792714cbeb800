package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

//go:embed customers.sql
var createCustomers string

// A user is a row of the table of customers.
type user struct {
	id, plan, tenant string
	monthlyLimit     int
	billingDay       time.Time
}

type userKey struct{}

func userOf(r *http.Request) user { return r.Context().Value(userKey{}).(user) }

// customers stands for the service's own database.
type customers struct{ db *sql.DB }

func openCustomers(path string) (customers, error) {
	db, err := openSQLite(path)
	if err != nil {
		return customers{}, err
	}
	_, err = db.Exec(createCustomers)
	return customers{db: db}, err
}

func (c customers) byToken(ctx context.Context, token string) (user, error) {
	return scanUser(c.db.QueryRowContext(ctx, selectUser+" WHERE token = ?", token))
}

func (c customers) byID(ctx context.Context, id string) (user, error) {
	return scanUser(c.db.QueryRowContext(ctx, selectUser+" WHERE id = ?", id))
}

const selectUser = "SELECT id, plan, tenant, monthly_limit, billing_day FROM customers"

func scanUser(row *sql.Row) (user, error) {
	var u user
	err := row.Scan(&u.id, &u.plan, &u.tenant, &u.monthlyLimit, &u.billingDay)
	return u, err
}

// authenticate reads the row for each request, so a change to it applies at once.
func (c customers) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u, err := c.byToken(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		switch {
		case errors.Is(err, sql.ErrNoRows):
			http.Error(w, "unknown token", http.StatusUnauthorized)
		case err != nil:
			slog.Error("reading a customer", "error", err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, u)))
		}
	})
}
