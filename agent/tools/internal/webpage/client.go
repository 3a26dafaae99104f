// Package webpage reads the text at a URL that cannot be trusted, such as a URL that a model chose.
package webpage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	timeout        = 30 * time.Second
	maxRedirects   = 5
	maxHeaderBytes = 256 << 10
	// maxBodyBytes limits the body's size after decompression.
	maxBodyBytes = 4 << 20
	maxTextBytes = 64 << 10
)

var (
	errBadURL      = errors.New("the URL must be whole, and start with https:// or http://")
	errCredentials = errors.New("the URL must not hold a user name or a password")
	errRedirects   = fmt.Errorf("the page redirects more than %d times", maxRedirects)
	errTimeout     = fmt.Errorf("the page did not load within %v", timeout)
)

// A Page is what a reader would see at a URL.
type Page struct {
	Text string
	// Truncated says that Text is only the start.
	Truncated bool
}

// A Client loads pages from public addresses.
type Client struct{ http *http.Client }

// NewClient returns a client that makes all its connections through the network.
func NewClient(network Network) *Client {
	return &Client{http: &http.Client{
		CheckRedirect: checkRedirect,
		// There is no Proxy: it would resolve the name itself, out of the guard's sight.
		Transport: &http.Transport{
			DialContext:            network.dialPublic,
			DisableKeepAlives:      true,
			TLSHandshakeTimeout:    connectTimeout,
			MaxResponseHeaderBytes: maxHeaderBytes,
		},
	}}
}

// Load fetches a page. Its errors are fit for a model: they name no address.
func (c *Client) Load(ctx context.Context, rawURL string) (Page, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	page, err := c.load(ctx, strings.TrimSpace(rawURL))
	if err == nil {
		return page, nil
	}
	if ctx.Err() != nil {
		return Page{}, context.Cause(ctx)
	}
	return Page{}, withoutAddresses(err)
}

func (c *Client) load(ctx context.Context, rawURL string) (Page, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return Page{}, errBadURL
	}
	if err := checkURL(request.URL); err != nil {
		return Page{}, err
	}
	request.Header.Set("User-Agent", "Hearth (load_web_page)")
	request.Header.Set("Accept", "text/html, text/*;q=0.9, */*;q=0.1")
	response, err := c.http.Do(request)
	if err != nil {
		return Page{}, err
	}
	defer response.Body.Close()
	return read(response)
}

func checkURL(target *url.URL) error {
	isWeb := target.Scheme == "http" || target.Scheme == "https"
	if !isWeb || target.Hostname() == "" {
		return errBadURL
	}
	if target.User != nil {
		return errCredentials
	}
	return nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return errRedirects
	}
	if err := checkURL(next.URL); err != nil {
		return fmt.Errorf("the page redirects, and %w", err)
	}
	// The earlier URL may hold a token.
	next.Header.Del("Referer")
	return nil
}

func read(response *http.Response) (Page, error) {
	if response.StatusCode/100 != 2 {
		return Page{}, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	// net/http removes the header when it undoes gzip, which is all that it asks for.
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return Page{}, fmt.Errorf("the page is compressed with %.40q, which cannot be read", encoding)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes+1))
	if err != nil {
		return Page{}, err
	}
	text, err := textOf(body, response.Header.Get("Content-Type"))
	if err != nil {
		return Page{}, err
	}
	page := Page{Text: text, Truncated: len(body) > maxBodyBytes}
	if len(text) > maxTextBytes {
		page = Page{Text: strings.ToValidUTF8(text[:maxTextBytes], ""), Truncated: true}
	}
	return page, nil
}

// withoutAddresses drops the wrappers that quote a URL, and both ends of a connection.
func withoutAddresses(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("the connection failed: %w", withoutAddresses(failed.Err))
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
