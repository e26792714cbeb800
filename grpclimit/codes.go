package grpclimit

import (
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// statusClientClosedRequest is the usual status for a client that has gone. net/http has no name for it.
const statusClientClosedRequest = 499

// codeOf returns the code that grpc sends for a handler's error.
func codeOf(err error) codes.Code {
	if s, isStatus := status.FromError(err); isStatus {
		return s.Code()
	}
	return status.FromContextError(err).Code()
}

// httpStatusOf returns the status that google.rpc.Code gives for a code.
func httpStatusOf(code codes.Code) int {
	switch code {
	case codes.OK:
		return http.StatusOK
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Canceled:
		return statusClientClosedRequest
	case codes.Unimplemented:
		return http.StatusNotImplemented
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	default:
		return http.StatusInternalServerError
	}
}

// codeOfHTTPStatus returns the code for a status that the middleware wrote. It is never OK.
func codeOfHTTPStatus(httpStatus int, asksToWait bool) codes.Code {
	switch httpStatus {
	case http.StatusBadRequest:
		return codes.InvalidArgument
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.NotFound
	case http.StatusConflict:
		return codes.Aborted
	case http.StatusPaymentRequired, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests:
		return codes.ResourceExhausted
	case statusClientClosedRequest:
		return codes.Canceled
	case http.StatusNotImplemented:
		return codes.Unimplemented
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return codes.Unavailable
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return codes.DeadlineExceeded
	}

	switch {
	case httpStatus >= http.StatusInternalServerError:
		return codes.Internal
	case asksToWait: // such as a refusal that redirects a browser
		return codes.ResourceExhausted
	case httpStatus >= http.StatusBadRequest:
		return codes.FailedPrecondition
	default:
		return codes.Internal
	}
}
