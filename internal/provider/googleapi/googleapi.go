// Package googleapi holds what the clients of Google's services share.
package googleapi

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/http"
	"strings"

	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
)

// TasksEmulatorVariable holds the host:port of a stand-in for Cloud Tasks. Google's client has no such variable.
const TasksEmulatorVariable = "HEARTH_TASKS_EMULATOR_HOST"

// EmulatorOptions returns options that make a client dial host in plaintext and look for no credentials.
// An empty host gives no options. The client cannot apply dial options to that connection, so give any here.
func EmulatorOptions(host string, dialing ...grpc.DialOption) ([]option.ClientOption, error) {
	if host == "" {
		return nil, nil
	}
	if !isHostPort(host) {
		return nil, fmt.Errorf("emulator host %q: want host:port", host)
	}
	plain := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	}
	conn, err := grpc.NewClient("passthrough:///"+host, append(plain, dialing...)...)
	if err != nil {
		return nil, fmt.Errorf("emulator host %q: %w", host, err)
	}
	return []option.ClientOption{option.WithGRPCConn(conn)}, nil
}

func isHostPort(text string) bool {
	if _, _, err := net.SplitHostPort(text); err != nil {
		return false
	}
	return !strings.Contains(text, "/")
}

// Passing reports whether a failure with this code may be temporary, so that a retry could succeed.
func Passing(code codes.Code) bool {
	switch code {
	case codes.Aborted, codes.Canceled, codes.DeadlineExceeded, codes.Internal,
		codes.ResourceExhausted, codes.Unavailable, codes.Unknown:
		return true
	}
	return false
}

var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:   http.StatusBadRequest,
	codes.Unauthenticated:   http.StatusUnauthorized,
	codes.PermissionDenied:  http.StatusForbidden,
	codes.NotFound:          http.StatusNotFound,
	codes.ResourceExhausted: http.StatusTooManyRequests,
	codes.Unavailable:       http.StatusServiceUnavailable,
}

// StatusOf returns the HTTP status that Google's REST routes give for a code.
func StatusOf(code codes.Code) int { return cmp.Or(httpStatuses[code], http.StatusInternalServerError) }

// CodeOf reverses StatusOf.
func CodeOf(httpStatus int) codes.Code {
	for code, known := range httpStatuses {
		if known == httpStatus {
			return code
		}
	}
	return codes.Unknown
}
