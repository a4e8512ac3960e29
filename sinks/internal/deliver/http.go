package deliver

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"aftershock.dev/aftershock/sinks/internal/wording"
)

// Do sends a request and sorts its failure. The error never holds the URL, which may be a secret. fix says
// what to change when the destination turns the address or the credentials away.
func Do(client *http.Client, request *http.Request, fix string) error {
	response, err := client.Do(request)
	if err != nil {
		return WithoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	return Sort(response, fix)
}

// Sort returns the kind of failure that a response stands for. It reads the body only of a failure.
func Sort(response *http.Response, fix string) error {
	code := response.StatusCode
	if code >= 200 && code < 300 {
		return nil
	}
	// Far more is read than is ever shown: a secret that was cut in two could not be recognised and taken out.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10)) // The status says enough if the body is lost.
	err := fmt.Errorf("HTTP %d %s", code, http.StatusText(code))
	if text := strings.TrimSpace(wording.Clean(string(body))); text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	}
	if wait, ok := retryAfter(response.Header.Get("Retry-After")); ok && (code == http.StatusTooManyRequests || code >= 500) {
		return &Throttled{For: wait}
	}
	switch {
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return &Rejection{err}
	case code == http.StatusRequestTimeout, code == http.StatusConflict, code == http.StatusTooManyRequests, code >= 500:
		return err
	}
	return &Refusal{Err: err, Fix: fix}
}

func retryAfter(header string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(header)
	return time.Until(at), err == nil
}

// WithoutURL strips the address from the error of an HTTP client.
func WithoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
