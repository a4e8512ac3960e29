package auditfile

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

const forwardTimeout = 30 * time.Second

// Forwarder is a Sink that posts the lines, as they are, to the /audit route of another process.
type Forwarder struct {
	URL, Token string
	Client     *http.Client
	Log        *slog.Logger

	failing bool
}

// Deliver succeeds once the receiver has stored the lines, or has said that it never will.
func (f *Forwarder) Deliver(ctx context.Context, file string, line int, lines []byte) error {
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	// The transport may still be reading the body after an early answer, when lines is reused.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.URL, bytes.NewReader(bytes.Clone(lines)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-ndjson")
	if f.Token != "" {
		request.Header.Set("Authorization", "Bearer "+f.Token)
	}
	response, err := f.Client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	answer := strings.TrimSpace(string(body))
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusUnprocessableEntity:
		f.Log.Warn("the receiver could read none of these lines; skipped", "file", file, "line", line, "answer", answer)
		return nil
	}
	return fmt.Errorf("the receiver answered %s: %s", response.Status, answer)
}

// Report logs when forwarding stops and when it goes on.
func (f *Forwarder) Report(problem error) {
	if problem != nil && !f.failing {
		f.Log.Warn("cannot forward the audit log; retrying", "error", problem)
	} else if problem == nil && f.failing {
		f.Log.Info("forwarding the audit log again")
	}
	f.failing = problem != nil
}
