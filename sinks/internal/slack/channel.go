package slack

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/deliver"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

const (
	// traceWait is the longest that a message waits for its trace to be exported, checking every tracePoll.
	traceWait, tracePoll = 800 * time.Millisecond, 10 * time.Millisecond
	// While an incident is open, its counts are refreshed, and symptoms that join are told, at most this often.
	routineEvery = 30 * time.Second
	// refreshPace keeps refreshed counts to a third of the workspace's updates.
	refreshPace = 3 * methodPace
)

// channel is the destination for one Slack channel, across all clusters.
type channel struct {
	*Workspace
	name string
	id   atomic.Pointer[string]
	// refuses says that the latest answer for this channel was a refusal.
	refuses atomic.Bool
	pace    gate

	// These belong to the channel's lane.
	storm  storm
	digest openDigest
}

// thread is the ledger's record of one incident in one channel.
type thread struct {
	Parent  post `json:"parent,omitzero"`
	Details post `json:"details,omitzero"`
	// Reply is the latest reply, and Telling the items in it until they move to Told.
	Reply   post     `json:"reply,omitzero"`
	Telling []string `json:"telling,omitempty"`
	Told    []string `json:"told,omitempty"`
	deliver.Ending
	// Severity is the one at which Parent was posted, and Listed the one at which the incident went into Digest.
	Severity incident.Severity `json:"severity,omitempty"`
	Listed   incident.Severity `json:"listed,omitempty"`
	Digest   string            `json:"digest,omitempty"`
}

// memo is what a task remembers between its steps.
type memo struct {
	record *deliver.Record[thread]
	view   view
	// listed says that only the digest is left to bring up to date.
	listed bool
}

// Name implements deliver.Destination.
func (c *channel) Name() string { return "slack " + c.name }

func (c *channel) thread(ctx context.Context, id string) (*deliver.Record[thread], error) {
	return deliver.Load[thread](ctx, c.Ledger, deliver.Key("thread", c.name, id))
}

func (c *channel) recall(ctx context.Context, task *deliver.Task) (*memo, error) {
	inc := task.Incident
	record, err := c.thread(ctx, inc.ID)
	if err != nil {
		return nil, err
	}
	placed, err := c.placement(ctx, inc.ID)
	if err != nil {
		return nil, err
	}
	to := c.reachable(inc)[c.name]
	v := view{Incident: inc, links: c.Links.For(inc), mentions: to.mentions, meantFor: to.meantFor, fleet: placed.Value.Fleet}
	if v.fleet != nil {
		v.fleetURL = c.Links.Page(v.fleet.ID)
	}
	if c.AppToken != "" {
		v.silenceFor = c.SilenceFor
	}
	return &memo{record: record, view: v}, nil
}

// Step implements deliver.Destination.
func (c *channel) Step(ctx context.Context, queue []*deliver.Task) error {
	err := c.step(ctx, queue)
	if _, refused := errors.AsType[*deliver.Refusal](err); refused && c.refuses.Load() && c.name != c.Channel {
		// Placing them again adds the default channel, so that a mistyped annotation hides no incident.
		for _, task := range queue {
			if _, err := c.place(ctx, task); err != nil {
				c.Log.Warn("cannot pass an incident on to the default channel", "incident", task.Incident.ID, "error", err)
			}
		}
	}
	return err
}

func (c *channel) step(ctx context.Context, queue []*deliver.Task) error {
	task := queue[0]
	m, _ := task.Memo.(*memo)
	if m == nil {
		var err error
		if m, err = c.recall(ctx, task); err != nil {
			return err
		}
		task.Memo = m
	}
	t := &m.record.Value
	e := errand{channel: c, task: task, save: m.record.Save, about: task.Incident.ID}
	switch {
	case m.listed:
		return c.updateDigest(ctx, queue, t.Digest)
	case t.Parent.doubtful():
		return e.verify(ctx, &t.Parent, nil)
	case !t.Parent.posted():
		return e.announce(ctx, m)
	case !task.Routine:
		// Make way for announcements.
		task.Routine = true
		return nil
	}
	return e.follow(ctx, m)
}

// announce posts an incident's message, or leaves it to the digest or to nobody.
func (e errand) announce(ctx context.Context, m *memo) error {
	t, inc := &m.record.Value, m.view.Incident
	if e.Exporting(inc.ID) && time.Since(e.task.Since) < traceWait {
		return deliver.Later(time.Now().Add(tracePoll))
	}
	// A fleet incident may have folded this one while it waited.
	placed, err := e.placement(ctx, inc.ID)
	if err != nil {
		return err
	}
	risen := inc.State == incident.Open && inc.Severity.Rank() > t.Listed.Rank()
	switch {
	case !announceable(inc, &placed.Value), t.Digest != "" && !risen:
		e.done(m)
		return nil
	case e.storm.admits(inc):
		t.Severity = inc.Severity
		err := e.send(ctx, &t.Parent, nil, "parent", m.view.parent())
		if t.Parent.posted() || t.Parent.doubtful() {
			e.storm.count(inc)
		}
		return err
	case t.Digest == "":
		if err := e.task.Held(); err != nil {
			return err
		}
		t.Digest, t.Listed = e.digest.join(e.name), inc.Severity
		e.storm.overflow(inc)
		if err := e.save(ctx); err != nil {
			return err
		}
	}
	e.done(m)
	return nil
}

// done finishes the task, unless the incident is in a digest too.
func (e errand) done(m *memo) {
	if m.listed = m.record.Value.Digest != ""; !m.listed {
		e.task.Finish()
	}
}

func postponed(err error) bool {
	_, later := errors.AsType[deliver.Later](err)
	return later
}

// follow keeps a thread up to date. It does the first of its chores that need not wait.
func (e errand) follow(ctx context.Context, m *memo) error {
	var soonest time.Time
	for _, chore := range []func(context.Context, *memo) (bool, error){e.updateParent, e.postDetails, e.reply, e.refreshDetails} {
		needed, err := chore(ctx, m)
		if later, ok := errors.AsType[deliver.Later](err); ok {
			if soonest.IsZero() || time.Time(later).Before(soonest) {
				soonest = time.Time(later)
			}
		} else if needed {
			return err
		}
	}
	if !soonest.IsZero() {
		return deliver.Later(soonest)
	}
	e.done(m)
	return nil
}

func (e errand) updateParent(ctx context.Context, m *memo) (bool, error) {
	t, parent := &m.record.Value, m.view.parent()
	if t.Parent.Hash == parent.hash() {
		return false, nil
	}
	err := e.edit(ctx, &t.Parent, parent)
	if errors.Is(err, errGone) {
		*t, e.task.Routine = thread{Digest: t.Digest}, false
		return true, e.save(ctx)
	}
	return true, err
}

// quiet reports whether the thread should get no new replies.
func (v view) quiet() bool {
	return v.Silenced != nil || v.State == incident.Withdrawn
}

func (e errand) postDetails(ctx context.Context, m *memo) (bool, error) {
	switch t := &m.record.Value; {
	case t.Details.doubtful():
		return true, e.verify(ctx, &t.Details, &t.Parent)
	case t.Details.posted() || m.view.quiet():
		return false, nil
	default:
		return true, e.send(ctx, &t.Details, &t.Parent, "details", m.view.details())
	}
}

func (e errand) refreshDetails(ctx context.Context, m *memo) (bool, error) {
	t, details := &m.record.Value, m.view.details()
	if !t.Details.posted() || t.Details.Hash == details.hash() {
		return false, nil
	}
	if m.view.State == incident.Open && t.Details.Hash != "" {
		if due := t.Details.Written.Add(routineEvery); time.Now().Before(due) {
			return true, deliver.Later(due)
		}
		if err := e.updates.take(0); err != nil {
			return true, err
		}
		if err := e.refreshes.take(refreshPace); err != nil {
			return true, err
		}
	}
	err := e.edit(ctx, &t.Details, details)
	if errors.Is(err, errGone) {
		// Counts are not worth another reply each time that the workspace's edit window closes.
		t.Details.Hash, t.Details.Written = details.hash(), time.Now()
		return true, e.save(ctx)
	}
	return true, err
}

// reply tells the thread all that it has not heard, in one message.
func (e errand) reply(ctx context.Context, m *memo) (bool, error) {
	t := &m.record.Value
	if t.Reply.doubtful() {
		return true, e.verify(ctx, &t.Reply, &t.Parent)
	}
	if t.Reply.posted() {
		t.Told = append(t.Told, t.Telling...)
	}
	t.Telling = nil
	if m.view.quiet() || !t.Details.posted() {
		return false, nil
	}

	var keys []string
	var moments []wording.Moment
	risen, urgent := false, m.view.State != incident.Open
	t.Note(m.view.Incident)
	for _, item := range t.Items(m.view.Incident) {
		switch {
		case slices.Contains(t.Told, item.Key), item.Kind == deliver.Acknowledged:
		case item.Key == deliver.SeverityKey(m.view.Severity):
			if risen = m.view.State == incident.Open && t.outranked(m.view.Severity); risen {
				keys, urgent = append(keys, item.Key), true
			}
		case item.Text != "":
			keys, moments = append(keys, item.Key), append(moments, item.Moment)
			urgent = urgent || item.Kind != string(incident.Joined)
		}
	}
	if len(keys) == 0 {
		return false, nil
	}
	if due := t.Reply.Written.Add(routineEvery); !urgent && t.Reply.posted() && time.Now().Before(due) {
		return true, deliver.Later(due)
	}
	t.Telling = keys
	err := e.send(ctx, &t.Reply, &t.Parent, "reply", m.view.news(moments, risen))
	if postponed(err) {
		t.Telling = nil
	}
	return true, err
}

// outranked reports whether severity is above all that the channel has heard of.
func (t *thread) outranked(severity incident.Severity) bool {
	return severity.Rank() > t.Severity.Rank() && !slices.Contains(t.Told, deliver.SeverityKey(incident.Critical))
}
