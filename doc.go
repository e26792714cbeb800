// Package ratelimit is net/http middleware that limits requests by client IP or
// any other key, exactly, in one process or across a fleet.
//
// The simple case is one line:
//
//	handler := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)))(mux)
//
// # How a request is decided
//
// [Middleware] first finds the client's address; behind a proxy, give it
// [WithTrustedProxies]. A [KeyFunc] then names whose limit the request counts
// against, which by default is that address. The middleware asks a [Limiter] about
// the key, gets a [Decision], and describes it in response headers. It then calls
// your handler, or answers 429 Too Many Requests.
//
// [PolicyLimiter] is the Limiter of this package. It applies named [Policies], and
// keeps what each key has spent in a [Store]. The default store is this process's
// memory; the redisstore, pgstore and sqlitestore modules share limits between processes.
// Workers and handlers can call a PolicyLimiter directly.
//
// # Where to look
//
// [WithQueue] lets a request wait a moment instead of being refused, and [MaxInFlight] bounds
// how many run at once. [PolicyLimiter.Wait] and [Transport] pace your own calls. Package admin
// is a status page, the promlimit and otellimit modules export metrics, and the grpclimit module
// limits gRPC. In the repository, docs/tutorial.md builds a service step by step.
//
// # Terms
//
// A key says whose limit a request counts against, such as an address or a user.
//
// A policy is a limit with a name. It is a bucket, which refills steadily, or a window, which
// counts the requests of one period. See [Policy].
//
// A token is the unit that a limit counts. PerMinute(100) holds 100 tokens for each
// key, and gives back 100 a minute.
//
// A request's cost is the number of tokens that it spends. It is 1, unless the
// [Policy] or the check says otherwise.
//
// A [Check] asks to spend a cost from one key's limit under one policy. A request
// can have several checks, such as one for its user and one for its tenant. They are
// all charged, or none is.
//
// A plan is a variant of a policy for some customers. A check with the policy "daily"
// and the plan "pro" uses "daily.pro" if there is one, and else "daily". What a key
// has spent belongs to "daily", so it follows a customer who changes plans.
//
// An override is one key's own limit, such as one from a customer's row. The check
// carries it, in place of the named policy's limit and any plan's.
//
// A calendar says where a window turns: at local midnight with [Policy.In], or on a
// billing day with [Policy.From].
//
// A denial is a limit of zero. No wait would help; see [Deny].
//
// A debt is what a key has spent above its limit. It comes about when
// [Reservation.Settle] or [PolicyLimiter.Charge] records more than was left. The key
// is refused until time has paid the debt off.
//
// A lockout refuses a key for a fixed time once its tokens have run out, even if some
// come back meanwhile. It suits logins. See [Policy].
//
// A block refuses a key for a time that you choose, whatever it has spent. Unlike a
// lockout, no refund lifts it. See [PolicyLimiter.Block].
//
// A lease is a batch of tokens that a process takes from a shared store in one trip. See
// [Policy.Leased].
//
// # Testing
//
// There is no clock to inject. Make the limiter inside a [testing/synctest] bubble,
// and it runs on that fake clock.
package ratelimit
