package grpclimit

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// An answer is a response that the middleware wrote in place of the handler's.
type answer struct {
	status int // 0 if it wrote nothing
	header http.Header
	text   string // the start of the body, if that is plain text
}

func (a *answer) isText() bool {
	contentType := a.header.Get("Content-Type")
	return contentType == "" || strings.HasPrefix(contentType, "text/plain")
}

// asError returns the answer as a gRPC error. It is never nil, since there is no response
// to go with a success.
func (a *answer) asError() error {
	if a.status == 0 {
		return status.Error(codes.Internal, "grpclimit: the middleware returned with no answer, and no result from the handler")
	}
	retry := a.retryInfo()
	code := codeOfHTTPStatus(a.status, retry != nil)
	plain := status.New(code, a.message(code))
	if retry == nil {
		return plain.Err()
	}
	detailed, err := plain.WithDetails(retry)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

func (a *answer) message(code codes.Code) string {
	// A status with details can't be encoded unless its message is UTF-8.
	text := strings.TrimSpace(strings.ToValidUTF8(a.text, ""))
	switch {
	case text != "":
		return text
	case code == codes.ResourceExhausted:
		return "rate limit exceeded"
	case a.status < http.StatusBadRequest:
		return "grpclimit: the middleware answered " + strconv.Itoa(a.status) + " in place of the handler"
	default:
		return cmp.Or(http.StatusText(a.status), code.String())
	}
}

// retryInfo returns the wait in Retry-After, or nil if there is none.
func (a *answer) retryInfo() *errdetails.RetryInfo {
	retryAfter := a.header.Get("Retry-After")
	if retryAfter == "" {
		return nil
	}
	seconds, err := strconv.ParseInt(retryAfter, 10, 64)
	if err != nil || seconds < 0 {
		return nil
	}
	return &errdetails.RetryInfo{RetryDelay: &durationpb.Duration{Seconds: seconds}}
}
