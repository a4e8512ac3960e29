package slack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	api "github.com/slack-go/slack"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/deliver"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// Hook is the destination for an incoming webhook. That has one channel and can neither edit nor read, so
// each piece of news is a message, and one with an unknown outcome is sent again.
type Hook struct {
	config  Config
	url     string
	journal deliver.Journal

	pace    gate
	storm   storm
	digests time.Time
}

// NewHook returns the destination for an incoming webhook. Of the routes, it heeds the mentions and the drops.
func NewHook(url string, c Config) *Hook {
	h := &Hook{config: c, url: url, storm: storm{limit: c.StormLimit}}
	h.journal = deliver.Journal{Ledger: c.Ledger, Destination: h.Name()}
	return h
}

// Name implements deliver.Destination.
func (h *Hook) Name() string { return "slack webhook" }

// next returns a task's news, or nil if it has none.
func (h *Hook) next(ctx context.Context, task *deliver.Task) (*deliver.News, error) {
	if news, ok := task.Memo.(*deliver.News); ok {
		return news, nil
	}
	news, err := h.journal.Next(ctx, task, len(h.config.targets(task.Incident)) > 0)
	if news != nil && err == nil {
		task.Memo = news
	}
	return news, err
}

// Step implements deliver.Destination.
func (h *Hook) Step(ctx context.Context, queue []*deliver.Task) error {
	task := queue[0]
	inc := task.Incident
	news, err := h.next(ctx, task)
	switch {
	case news == nil || err != nil:
		return err
	case minor(news):
		task.Memo = nil
		return news.Commit(ctx)
	case news.Opening && h.config.Exporting(inc.ID) && time.Since(task.Since) < traceWait:
		return deliver.Later(time.Now().Add(tracePoll))
	case !h.storm.admits(inc):
		return h.digest(ctx, queue)
	}
	if err := h.post(ctx, task, h.message(inc, news)); err != nil {
		return err
	}
	h.storm.count(inc)
	task.Memo = nil
	return news.Commit(ctx)
}

// minor reports whether news is only of symptoms that joined, which is worth a reply but no message in a channel.
func minor(news *deliver.News) bool {
	return !news.Opening && !news.Revised && !slices.ContainsFunc(news.Moments, func(m wording.Moment) bool {
		return m.Kind != string(incident.Joined)
	})
}

func (h *Hook) message(inc *incident.Incident, news *deliver.News) *message {
	v := view{Incident: inc, links: h.config.Links.For(inc)}
	if news.Opening || news.Regraded {
		for _, to := range h.config.targets(inc) {
			v.mentions = union(v.mentions, to.mentions)
		}
	}
	if news.Opening || news.Revised {
		return v.parent()
	}
	m := v.news(news.Moments, false)
	m.text = prose(inc.Title, 300) + ": " + m.text
	m.context(anchor(v.links.Best(), prose(inc.Title, 300)), code(inc.Cluster))
	return m
}

// digest posts all that the storm holds back as one message, once a minute.
func (h *Hook) digest(ctx context.Context, queue []*deliver.Task) error {
	h.storm.overflow(queue[0].Incident)
	if time.Now().Before(h.digests) {
		return deliver.Later(h.digests)
	}
	var entries []entry
	var batch []*deliver.Task
	for _, task := range queue {
		if len(batch) == digestSize || task.Finished() || task.Held() != nil || h.storm.admits(task.Incident) {
			continue
		}
		if news, err := h.next(ctx, task); err != nil {
			return err
		} else if news != nil && !minor(news) {
			entries, batch = append(entries, newEntry(task.Incident)), append(batch, task)
		}
	}
	if len(batch) == 0 {
		return queue[0].Held()
	}
	if err := h.post(ctx, batch[0], digestMessage(entries, h.config.Links)); err != nil {
		if later, ok := errors.AsType[deliver.Later](err); ok {
			h.digests = time.Time(later)
		}
		return err
	}
	h.digests = time.Now().Add(stormWindow)
	var failures error
	for _, task := range batch {
		if news, ok := task.Memo.(*deliver.News); ok {
			failures = errors.Join(failures, news.Commit(ctx))
		}
		task.Memo = nil
	}
	return failures
}

// post sends a message, and again as plain text if Slack rejects its blocks.
func (h *Hook) post(ctx context.Context, task *deliver.Task, m *message) error {
	if err := h.pace.take(postPace); err != nil {
		return err
	}
	defer h.pace.hold(postPace)
	err := h.request(ctx, task.Begin, api.WebhookMessage{Text: m.text, Blocks: &api.Blocks{BlockSet: m.blocks}})
	if _, rejected := errors.AsType[*deliver.Rejection](err); rejected {
		return h.request(ctx, task.Begin, api.WebhookMessage{Text: m.plain()})
	}
	return err
}

// request does not use slack-go's PostWebhook, which discards the body that says why Slack refused.
func (h *Hook) request(ctx context.Context, begin func() error, m api.WebhookMessage) error {
	m.Parse, m.UnfurlLinks, m.UnfurlMedia = "none", new(false), new(false)
	body, err := json.Marshal(m)
	if err != nil {
		return &deliver.Rejection{Err: err}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return deliver.WithoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if err := begin(); err != nil {
		return err
	}
	return deliver.Do(h.config.HTTP, request, "Create a new incoming webhook, set SLACK_WEBHOOK_URL to it, and restart.")
}

// Check implements the check of a destination. An incoming webhook can only be checked by posting to it.
func (h *Hook) Check(context.Context) []deliver.Finding {
	return []deliver.Finding{{Subject: h.Name(), OK: true, Detail: "set; only a test incident can show that it works"}}
}
