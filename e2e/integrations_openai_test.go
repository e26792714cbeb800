package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/ratelimit/ratelimit"
)

func refuseOpenAI(w http.ResponseWriter, _ *http.Request, d ratelimit.Decision) {
	const longestRetry = time.Minute
	code := "rate_limit_exceeded"
	shouldRetry := "true"
	if d.Oversized || d.RetryAfter > longestRetry {
		code = "insufficient_quota"
		shouldRetry = "false"
	}
	message := "Rate limit exceeded: " + d.Policy + ". Try again in " + w.Header().Get("Retry-After") + " s."
	if d.Oversized {
		message = "The limit " + d.Policy + " never allows this request."
	}

	w.Header().Set("X-Should-Retry", shouldRetry)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusTooManyRequests)
	_ = json.NewEncoder(w).Encode(map[string]any{
		"error": map[string]string{"message": message, "type": code, "code": code},
	})
}

var withOpenAIRecipe = ratelimit.WithRefusalHandler(refuseOpenAI)

// A completionsAPI is a limited stand-in for the API on loopback, with the SDK pointed at it.
type completionsAPI struct {
	sdk      openai.ChatCompletionService
	requests atomic.Int64
}

func serveCompletions(t *testing.T, policy string, opts ...ratelimit.Option) *completionsAPI {
	limit := ratelimit.Middleware(newLimiter(t, "default = "+policy, ratelimit.NewMemoryStore()).PolicyLimiter, opts...)
	limited := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"choices":[{"message":{"role":"assistant","content":"hello"}}]}`)
	}))

	api := new(completionsAPI)
	addr := serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.requests.Add(1)
		limited.ServeHTTP(w, r)
	}))
	// Unlike openai.NewClient, this reads no key and no address from the environment.
	api.sdk = openai.NewChatCompletionService(option.WithBaseURL("http://"+addr+"/v1/"), option.WithAPIKey("dummy"))
	return api
}

// complete makes one call with the SDK, and returns how many requests that sent.
func (api *completionsAPI) complete(ctx context.Context) (requests int64, err error) {
	_, err = api.sdk.New(ctx, openai.ChatCompletionNewParams{
		Model:    "test",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
	})
	return api.requests.Swap(0), err
}

// spent returns the API after one call has been served.
func (api *completionsAPI) spent(t *testing.T) *completionsAPI {
	t.Helper()
	_, err := api.complete(t.Context())
	noError(t, err)
	return api
}

// refusal makes a call that must end in a 429, and must not sleep until a retry can pass.
func (api *completionsAPI) refusal(t *testing.T) (requests int64, refusal *openai.Error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	requests, err := api.complete(ctx)
	refusal, ok := errors.AsType[*openai.Error](err)
	if !ok {
		t.Fatalf("got %v, want an *openai.Error", err)
	}
	equal(t, "status", refusal.StatusCode, http.StatusTooManyRequests)
	return requests, refusal
}

func TestOpenAIRecipeRetriesAShortWait(t *testing.T) {
	requests, err := serveCompletions(t, "1/2s", withOpenAIRecipe).spent(t).complete(t.Context())
	noError(t, err)
	equal(t, "requests", requests, 2)
}

func TestOpenAIRecipeNamesAShortWaitARateLimit(t *testing.T) {
	api := serveCompletions(t, "1/minute", withOpenAIRecipe).spent(t)
	api.sdk.Options = append(api.sdk.Options, option.WithMaxRetries(0))
	_, refusal := api.refusal(t)
	equal(t, "code", refusal.Code, "rate_limit_exceeded")
	equal(t, "X-Should-Retry", refusal.Response.Header.Get("X-Should-Retry"), "true")
}

func TestOpenAIRecipeExplainsALongWait(t *testing.T) {
	_, refusal := serveCompletions(t, "1/6h").spent(t).refusal(t)
	equal(t, "without the recipe, the error", refusal.Code+refusal.Message+refusal.RawJSON(), "")

	requests, refusal := serveCompletions(t, "1/6h", withOpenAIRecipe).spent(t).refusal(t)
	equal(t, "requests", requests, 1)
	equal(t, "code", refusal.Code, "insufficient_quota")
	checkRetryAfter(t, refusal.Response.Header, 6*3600)
	wait := refusal.Response.Header.Get("Retry-After")
	equal(t, "message", refusal.Message, "Rate limit exceeded: default. Try again in "+wait+" s.")
}

func TestOpenAIRecipeDoesNotSleepThroughALongWait(t *testing.T) {
	api := serveCompletions(t, "1/100s").spent(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := api.complete(ctx)
	equal(t, "without the recipe, the call hangs", errors.Is(err, context.DeadlineExceeded), true)

	requests, _ := serveCompletions(t, "1/100s", withOpenAIRecipe).spent(t).refusal(t)
	equal(t, "requests", requests, 1)
}

func TestOpenAIRecipeDoesNotRetryAHopelessRequest(t *testing.T) {
	cost := ratelimit.WithChecks(func(*http.Request) []ratelimit.Check { return []ratelimit.Check{{Cost: 11}} })
	for _, policy := range []string{"deny", "10/s"} {
		requests, _ := serveCompletions(t, policy, cost).refusal(t)
		equal(t, policy+": requests without the recipe", requests, 3)

		requests, refusal := serveCompletions(t, policy, cost, withOpenAIRecipe).refusal(t)
		equal(t, policy+": requests", requests, 1)
		equal(t, policy+": code", refusal.Code, "insufficient_quota")
		equal(t, policy+": message", refusal.Message, "The limit default never allows this request.")
	}
}
