package loop

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
)

// The state is a function of the stream, so a commit is urgent only when an incident has changed. Otherwise it
// merely saves reading again after a crash, and can wait for one of these.
const (
	commitInterval     = 5 * time.Second
	commitObservations = 20_000
)

// While messages are waiting, a batch goes on for several times as long as the last commit took, within these
// bounds. Commits then take a small share of the time under load, and hold nothing up when there is none.
const (
	minBatchTime   = 20 * time.Millisecond
	maxBatchTime   = 200 * time.Millisecond
	batchPerCommit = 4
)

type decoded struct {
	Message
	observations []*observation.Observation
	// unreadable says why a message has no observations.
	unreadable error
}

func (l *Loop) decode(m Message) (decoded, error) {
	d := decoded{Message: m}
	if len(m.Data) == 0 {
		return d, nil
	}
	d.unreadable = l.safely("decode a message", func() (err error) {
		d.observations, err = observation.Decode(m.Data)
		return err
	})
	switch {
	case errors.Is(d.unreadable, observation.ErrNewerMessage):
		return d, fmt.Errorf("the next message on the stream was %w", d.unreadable)
	case d.unreadable != nil && !errors.Is(d.unreadable, observation.ErrNotMessage) && d.Gap == "":
		d.Gap = "a message on the stream was damaged"
	}
	return d, nil
}

// progress is what has happened since the last commit.
type progress struct {
	position     []byte
	observations int
	caughtUp     bool
	urgent       bool
}

func (l *Loop) consume(ctx context.Context, position []byte, messages <-chan decoded) error {
	p := progress{position: position}
	batchTime, announced := minBatchTime, false
	timer := time.NewTimer(commitInterval)
	defer timer.Stop()
	for open := true; open; {
		select {
		case m, ok := <-messages:
			if open = ok; ok {
				open = l.observeBatch(&p, m, messages, time.Now().Add(batchTime))
			}
		case <-timer.C:
			p.urgent = true
		case <-l.commitNow:
			p.urgent = true
		}

		updates := l.updates()
		announce := p.caughtUp && !announced
		if open && !p.urgent && !announce && len(updates) == 0 && p.observations < commitObservations {
			continue
		}
		began := time.Now()
		if err := l.commit(ctx, p.position, updates); errors.Is(err, errStopped) {
			return nil
		} else if err != nil {
			return err
		}
		batchTime = min(max(batchPerCommit*time.Since(began), minBatchTime), maxBatchTime)
		p.observations, p.urgent = 0, false
		timer.Reset(commitInterval)
		if announce {
			announced = true
			close(l.caughtUp)
		}
	}
	return nil
}

// updates leaves in the engine what it cannot hand over, so that it is delivered once it can be.
func (l *Loop) updates() []incident.Incident {
	updates, err := ask(l, "announce incidents", Engine.Updates)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stats.Fault = ""; err != nil {
		l.stats.Fault = err.Error()
	}
	return updates
}

// observeBatch takes a message and those that wait behind it, and says whether more may come.
func (l *Loop) observeBatch(p *progress, m decoded, messages <-chan decoded, deadline time.Time) (open bool) {
	for {
		l.observeMessage(p, m)
		if time.Now().After(deadline) {
			return true
		}
		// What the stream still holds is about to arrive, and is worth a moment's wait.
		if m.Behind == 0 && len(messages) == 0 {
			return true
		}
		select {
		case m, open = <-messages:
			if !open {
				return false
			}
		case <-time.After(time.Until(deadline)):
			return true
		}
	}
}

func (l *Loop) observeMessage(p *progress, m decoded) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.unreadable != nil {
		l.stats.Unreadable++
		l.errorLog.Do(func() { l.opts.Log.Error("skipped an unreadable message", "error", m.unreadable) })
	}
	if m.Gap != "" {
		l.noteGap(p, m.Gap)
		l.notes.Undated = m.Gap
	}
	l.dateGap(p, m)
	for _, o := range m.observations {
		switch {
		case o.Gap != nil:
			l.noteGap(p, o.Gap.Reason)
		case o.Control != nil && o.Control.Action == observation.SetRules:
			l.notes.Rules = digest(o.Control.Rules)
		}
		l.observe(p, o)
	}
	p.position, p.caughtUp = m.Position, m.CaughtUp
	l.stats.Behind = m.Behind
	if len(m.Data) > 0 {
		l.stats.Bytes += uint64(len(m.Data))
		l.stats.LastMessage = time.Now()
	}
}

func (l *Loop) noteGap(p *progress, reason string) {
	l.opts.Log.Warn("observations were lost, so a fresh listing will be the baseline", "reason", reason)
	l.notes.Gaps++
	p.urgent = true
}

// dateGap tells the engine of a gap just before the first message that shows when it ended. A cause may have been
// lost up to then, however long the gap was. Decisions show nothing: they are dated by another clock.
func (l *Loop) dateGap(p *progress, m decoded) {
	if l.notes.Undated == "" {
		return
	}
	var end time.Time
	for _, o := range m.observations {
		if o.Control == nil && o.Time.After(end) {
			end = o.Time
		}
	}
	if end.IsZero() {
		return
	}
	l.observe(p, &observation.Observation{
		ID: "gap/" + hex.EncodeToString(m.Position), Source: observation.SourceControl, Time: end, Gap: &observation.Gap{Reason: l.notes.Undated},
	})
	l.notes.Undated = ""
}

func (l *Loop) observe(p *progress, o *observation.Observation) {
	p.observations++
	if err := l.safely("correlate an observation", func() error { return l.opts.Engine.Observe(o) }); err != nil {
		l.stats.Refused++
		l.errorLog.Do(func() { l.opts.Log.Error("an observation was refused", "source", o.Source, "id", o.ID, "error", err) })
	}
}

func digest(rules []byte) string {
	sum := sha256.Sum256(rules)
	return hex.EncodeToString(sum[:8])
}

// commit stores the engine's changes, the outboxes and the position, and only then offers the updates for delivery.
func (l *Loop) commit(ctx context.Context, position []byte, updates []incident.Incident) error {
	var reports []incident.Incident
	for _, inc := range updates {
		if l.opts.Report && inc.Severity.Rank() >= incident.Warning.Rank() {
			reports = append(reports, inc)
		}
	}
	entries := map[string][]byte{}
	if err := errors.Join(l.deliveries.stage(updates, entries), l.reports.stage(reports, entries)); err != nil {
		return err
	}
	if len(position) == 0 || len(entries) == 0 && bytes.Equal(position, l.Stats().Position) {
		return nil
	}
	if err := l.flush(entries); err != nil {
		return err
	}
	if err := l.store(ctx, position, entries); err != nil {
		return err
	}
	l.deliveries.offer(updates)
	l.reports.offer(reports)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Position, l.stats.Problem = position, ""
	l.stats.Commits++
	return nil
}

func (l *Loop) flush(entries map[string][]byte) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entries[notesKey], err = json.Marshal(l.notes); err != nil {
		return err
	}
	err = l.safely("store the state", func() error {
		return l.opts.Engine.Flush(func(key string, value []byte) error {
			entries[enginePrefix+key] = bytes.Clone(value)
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("flush the engine: %w", err)
	}
	return nil
}

// store keeps trying while the trouble may pass. The engine hands each change over only once, so the loop
// reads nothing more until these are safe.
func (l *Loop) store(ctx context.Context, position []byte, entries map[string][]byte) error {
	for failed := false; ; failed = true {
		err := l.opts.State.Commit(position, entries)
		switch {
		case err == nil && failed:
			l.opts.Log.Info("committing again")
			return nil
		case err == nil:
			return nil
		case l.opts.Passing == nil || !l.opts.Passing(err):
			return fmt.Errorf("commit: %w", err)
		case !failed:
			l.opts.Log.Error("correlation waits until its state can be stored", "error", err)
		}
		l.mu.Lock()
		l.stats.Problem = err.Error()
		l.mu.Unlock()
		if !pause(ctx, time.Second) {
			return errStopped
		}
	}
}
