package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"aftershock.dev/aftershock/replay"
)

// window refuses one that holds no record, as its empty report would pass for a healthy cluster.
func (c *replayCommand) window(s replay.Summary) (replay.Window, error) {
	w := replay.Window{Since: c.since.before(s.To), Until: c.until.before(s.To)}
	switch {
	case !w.Until.IsZero() && w.Until.Before(w.Since):
		return w, errors.New("--until is before --since")
	case s.From.IsZero():
		return replay.Window{}, nil
	case w.Since.After(s.To), !w.Until.IsZero() && w.Until.Before(s.From):
		return w, fmt.Errorf("--since and --until leave nothing: the records run from %s to %s",
			s.From.Format(time.RFC3339), s.To.Format(time.RFC3339))
	}
	return w, nil
}

// moment is a flag's time, or its span before the last record. A span is not counted from the present, so
// that the same input gives the same report on any day.
type moment struct {
	text string
	at   time.Time
	ago  time.Duration
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) error {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		*m = moment{text: text, ago: ago}
		return nil
	}
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			*m = moment{text: text, at: at.UTC()}
			return nil
		}
	}
	return errors.New(`want a time such as 2026-03-01T22:00:00Z or "2026-03-01 22:00" (UTC), or a span such as 2h`)
}

func (m *moment) before(last time.Time) time.Time {
	if m.text == "" || !m.at.IsZero() {
		return m.at
	}
	return last.Add(-m.ago)
}
