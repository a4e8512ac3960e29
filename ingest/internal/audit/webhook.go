package audit

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/time/rate"
)

const (
	// patience is how long a request may wait for its turn. It smooths a burst and no more.
	patience = 250 * time.Millisecond
	// retryWindow is how long the API server takes to offer a refused batch again, with some slack.
	retryWindow = 15 * time.Second
)

// WebhookSettings limits POST /audit.
type WebhookSettings struct {
	// MaxBodyBytes bounds a body, also once it is decompressed. The default is 256 MiB. Bodies are
	// streamed, so it does not decide how much memory is used.
	MaxBodyBytes int64 `json:"maxBodyBytes,omitempty"`
	// MaxConcurrent is how many requests are read at once. The default is 8.
	MaxConcurrent int `json:"maxConcurrent,omitempty"`
	// Timeout bounds a request. The default, 25 s, is below the API server's own 30.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Webhook receives batches from the API server, or from any log shipper.
type Webhook struct {
	input   *Input
	maxBody int64
	timeout time.Duration
	slots   chan struct{}
	logged  rate.Sometimes
}

// NewWebhook makes the handler. It checks no token.
func NewWebhook(settings WebhookSettings, input *Input) *Webhook {
	return &Webhook{
		input:   input,
		maxBody: cmp.Or(settings.MaxBodyBytes, 256<<20),
		timeout: cmp.Or(settings.Timeout, 25*time.Second),
		slots:   make(chan struct{}, cmp.Or(settings.MaxConcurrent, 8)),
		logged:  rate.Sometimes{Interval: 10 * time.Second},
	}
}

// ServeHTTP answers 200 only once every readable record is durable. A few bad records do not fail a batch,
// since the sender would only offer the same ones again.
func (h *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "post audit records here", http.StatusMethodNotAllowed)
		return
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-time.After(patience):
		h.refuse(w, http.StatusTooManyRequests, errors.New("too many batches at once"))
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), h.timeout)
	defer cancel()
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(h.timeout)) // not every writer has deadlines
	var counts Counts
	body, err := h.open(w, r)
	if err == nil {
		counts, err = h.input.Read(ctx, Text{Reader: body, Name: "POST /audit"})
	}

	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, unpublished := errors.AsType[publishError](err)
	switch {
	case tooLarge:
		h.refuse(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d bytes: send smaller batches", h.maxBody))
	case unpublished:
		h.refuse(w, http.StatusServiceUnavailable, err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		h.refuse(w, http.StatusRequestTimeout, fmt.Errorf("the body took longer than %s", h.timeout))
	case err != nil:
		h.refuse(w, http.StatusBadRequest, fmt.Errorf("read the body: %w", err))
	default:
		w.Header().Set("Content-Type", "application/json")
		if counts.Records == 0 && counts.Unreadable+counts.Ignored > 0 {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		_ = json.NewEncoder(w).Encode(counts)
	}
}

func (h *Webhook) open(w http.ResponseWriter, r *http.Request) (io.Reader, error) {
	if r.ContentLength > h.maxBody {
		return nil, &http.MaxBytesError{Limit: h.maxBody}
	}
	// Compression is known by content, so that a posted .gz file meets the same limit.
	body := bufio.NewReader(http.MaxBytesReader(w, r.Body, h.maxBody))
	if magic, err := body.Peek(2); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if string(magic) != "\x1f\x8b" {
		return body, nil
	}
	plain, err := gzip.NewReader(body)
	if err != nil {
		return nil, err
	}
	return http.MaxBytesReader(w, plain, h.maxBody), nil
}

func (h *Webhook) refuse(w http.ResponseWriter, code int, err error) {
	if code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable {
		h.input.feed.hold(retryWindow)
		w.Header().Set("Retry-After", "1")
	}
	// Otherwise the server reads the rest of the body before it sends the answer.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	h.logged.Do(func() { h.input.feed.env.Log.Warn("refused an audit batch", "status", code, "error", err) })
	http.Error(w, err.Error(), code)
}
