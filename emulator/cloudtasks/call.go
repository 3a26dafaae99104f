package cloudtasks

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/provider/googleapi"
)

// This file makes the HTTP request of one attempt.

// A call is all that an attempt needs, so that it can go on without the lock.
type call struct {
	method   string
	url      string
	header   http.Header
	body     []byte
	deadline time.Duration
}

// An outcome is how an attempt ended.
type outcome struct {
	// httpStatus is 0 if there was no answer.
	httpStatus int
	status     *status.Status
	retryAfter time.Duration
}

func (s *Server) newCall(q *queue, t *task) call {
	request := t.GetHttpRequest()
	header := headerOf(q, t)
	if request.GetOidcToken() != nil {
		header.Set("Authorization", "Bearer "+unsignedToken(request, s.now()))
	}
	return call{
		method:   request.GetHttpMethod().String(),
		url:      s.routed(request.GetUrl()),
		header:   header,
		body:     request.GetBody(),
		deadline: t.GetDispatchDeadline().AsDuration(),
	}
}

func (s *Server) routed(url string) string {
	for origin, to := range s.routes {
		if rest, ok := strings.CutPrefix(url, origin+"/"); ok {
			return to + "/" + rest
		}
	}
	return url
}

func headerOf(q *queue, t *task) http.Header {
	header := http.Header{}
	for name, value := range t.GetHttpRequest().GetHeaders() {
		lower := strings.ToLower(name)
		isGoogles := strings.HasPrefix(lower, "x-google-") || strings.HasPrefix(lower, "x-appengine-")
		if !isGoogles {
			header.Set(name, value)
		}
	}
	eta := t.GetScheduleTime()
	header.Set("User-Agent", "Google-Cloud-Tasks")
	header.Set("X-CloudTasks-QueueName", path.Base(q.GetName()))
	header.Set("X-CloudTasks-TaskName", path.Base(t.GetName()))
	header.Set("X-CloudTasks-TaskRetryCount", strconv.Itoa(int(t.GetDispatchCount())))
	header.Set("X-CloudTasks-TaskExecutionCount", strconv.Itoa(t.executions))
	header.Set("X-CloudTasks-TaskETA", fmt.Sprintf("%d.%06d", eta.GetSeconds(), eta.GetNanos()/1000))
	if t.GetDispatchCount() > 0 {
		header.Set("X-CloudTasks-TaskRetryReason", t.GetLastAttempt().GetResponseStatus().GetMessage())
	}
	if t.lastStatus != 0 {
		header.Set("X-CloudTasks-TaskPreviousResponse", strconv.Itoa(t.lastStatus))
	}
	return header
}

// unsignedToken returns a JSON web token with the claims of Google's ID token.
func unsignedToken(request *pb.HttpRequest, now time.Time) string {
	audience := request.GetOidcToken().GetAudience()
	if audience == "" {
		audience = request.GetUrl()
	}
	claims, _ := json.Marshal(map[string]any{ // Strings and numbers always encode.
		"iss":   "https://accounts.google.com",
		"aud":   audience,
		"email": request.GetOidcToken().GetServiceAccountEmail(),
		"iat":   now.Unix(),
		"exp":   now.Add(time.Hour).Unix(),
	})
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

func (c call) send(ctx context.Context, client *http.Client) outcome {
	ctx, cancel := context.WithTimeout(ctx, c.deadline)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, c.method, c.url, bytes.NewReader(c.body))
	if err != nil {
		return outcome{status: status.New(codes.InvalidArgument, err.Error())}
	}
	request.Header = c.header
	response, err := client.Do(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return outcome{status: status.New(codes.DeadlineExceeded, "no answer within the dispatch deadline")}
	}
	if err != nil {
		return outcome{status: status.New(codes.Unavailable, err.Error())}
	}
	defer response.Body.Close()
	code := response.StatusCode
	result := outcome{httpStatus: code, status: status.Newf(googleapi.CodeOf(code), "HTTP status code %d", code)}
	if code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Anything else counts as no advice.
		result.retryAfter = time.Duration(seconds) * time.Second
	}
	return result
}

// newLoopbackClient returns a client that uses no proxy, and that no URL or redirect can lead off this machine.
func newLoopbackClient() *http.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if !isLoopback(address) {
			return nil, fmt.Errorf("the stand-in delivers only to loopback, and not to %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// isLoopback judges a host:port without looking up a name.
func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // After an error the host is empty.
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
