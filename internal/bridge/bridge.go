// Package bridge lets the metrics and the status page ask a limiter what is no part of its public
// face. Package ratelimit fills it in.
package bridge

// OtherLimits describes, by name, the limits that the events of a *ratelimit.PolicyLimiter can name
// though they aren't among its policies in force. Those are "in-flight", once MaxInFlight has been given
// the limiter, and each policy that a middleware has gone on using after a reload left it out.
var OtherLimits func(limiter any) map[string]string
