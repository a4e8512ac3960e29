// Package cloudwatch polls EKS's audit log from CloudWatch Logs.
package cloudwatch

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"

	"aftershock.dev/aftershock/ingest/internal/audit"
	"aftershock.dev/aftershock/ingest/internal/source"
)

const (
	streamPrefix   = "kube-apiserver-audit"
	requestTimeout = time.Minute
	// stride is the most that one poll advances, so that a backlog is read in order and in pieces.
	stride = time.Minute
	// Most records are late by seconds. Every poll looks back by shortOverlap, and a sweep over all that
	// is not settled.
	shortOverlap  = 20 * time.Second
	sweepInterval = time.Minute
	// maxSeen bounds the memory of event IDs. Beyond it records are published twice, which is harmless.
	maxSeen = 500_000
)

// Settings names the log group. Credentials come from the AWS SDK's usual chain.
type Settings struct {
	// LogGroup is /aws/eks/CLUSTER/cluster. Empty means that nothing is polled.
	LogGroup string `json:"logGroup,omitempty"`
	// Region defaults to the SDK's, such as AWS_REGION.
	Region string `json:"region,omitempty"`
	// Endpoint is the URL of a private endpoint.
	Endpoint string `json:"endpoint,omitempty"`
	// FilterPattern has CloudWatch leave records out, in its own syntax.
	FilterPattern string `json:"filterPattern,omitempty"`
	// Interval is the pause between polls. The default is 10 s.
	Interval time.Duration `json:"interval,omitempty"`
	// Overlap is how late a record may reach CloudWatch and still be read. The default is 2 minutes.
	Overlap time.Duration `json:"overlap,omitempty"`
}

type position struct {
	LogGroup string `json:"logGroup"`
	// Settled is the time before which the log was read when no record could be on its way any more.
	Settled time.Time `json:"settled"`
}

// Poller reads one log group.
type Poller struct {
	settings Settings
	options  []func(*config.LoadOptions) error
	client   *cloudwatchlogs.Client

	seed maphash.Seed
	// seen holds the timestamp of each event that was published and that a window can still reach.
	seen map[uint64]int64
}

// New makes a Poller. It contacts nobody.
func New(settings Settings, options ...func(*config.LoadOptions) error) *Poller {
	settings.Interval = cmp.Or(settings.Interval, 10*time.Second)
	settings.Overlap = cmp.Or(settings.Overlap, 2*time.Minute)
	if settings.Region != "" {
		options = append(options, config.WithRegion(settings.Region))
	}
	if settings.Endpoint != "" {
		options = append(options, config.WithBaseEndpoint(settings.Endpoint))
	}
	return &Poller{settings: settings, options: options, seed: maphash.MakeSeed(), seen: map[uint64]int64{}}
}

// Run polls until ctx ends, through any failure. It goes on from the position saved in env, or else from one overlap ago.
func (p *Poller) Run(ctx context.Context, env source.Env, input *audit.Input) {
	saved := source.NewPosition[position](env, "cloudwatch")
	at := saved.Load()
	if at.LogGroup != p.settings.LogGroup || at.Settled.After(time.Now()) {
		at = position{p.settings.LogGroup, time.Now().Add(-p.settings.Overlap)}
	}
	var swept time.Time
	for through := at.Settled; ctx.Err() == nil; {
		now := time.Now()
		from, end := at.Settled, now
		behind := now.Sub(through) > stride
		if behind {
			end = through.Add(stride)
		}
		settles := earlier(end, now.Add(-p.settings.Overlap))
		sweep := settles.Equal(end) || now.Sub(swept) >= sweepInterval
		if !sweep {
			from = later(from, through.Add(-shortOverlap))
		}
		err := p.read(ctx, input, from, end)
		if ctx.Err() != nil {
			return
		}
		if input.Report(err); err == nil {
			through = end
		}
		if err == nil && sweep {
			swept, at.Settled = now, later(at.Settled, settles)
			saved.Save(at)
			maps.DeleteFunc(p.seen, func(_ uint64, t int64) bool { return t < at.Settled.UnixMilli() })
		}
		if err != nil || !behind {
			source.Sleep(ctx, p.settings.Interval)
		}
	}
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// read publishes what is new in a window. A page may be empty and still have a next one.
func (p *Poller) read(ctx context.Context, input *audit.Input, from, to time.Time) error {
	if err := p.connect(ctx); err != nil {
		return err
	}
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(p.client, p.query(from, to),
		func(o *cloudwatchlogs.FilterLogEventsPaginatorOptions) { o.StopOnDuplicateToken = true })
	for pages.HasMorePages() {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := pages.NextPage(request)
		cancel()
		if err != nil {
			return err
		}
		if err := p.publish(ctx, input, page.Events); err != nil {
			return err
		}
	}
	return nil
}

func (p *Poller) publish(ctx context.Context, input *audit.Input, events []types.FilteredLogEvent) error {
	var texts []audit.Text
	fresh := map[uint64]int64{}
	for _, event := range events {
		id := aws.ToString(event.EventId)
		key := maphash.String(p.seed, id)
		if _, known := p.seen[key]; known {
			continue
		}
		fresh[key] = aws.ToInt64(event.Timestamp)
		// Each on its own: CloudWatch cuts long records short, and one of those must not spoil the next.
		texts = append(texts, audit.Text{Reader: strings.NewReader(aws.ToString(event.Message)), Name: aws.ToString(event.LogStreamName) + " event " + id})
	}
	if _, err := input.Read(ctx, texts...); err != nil {
		return err
	}
	if len(p.seen)+len(fresh) <= maxSeen {
		maps.Copy(p.seen, fresh)
	}
	return nil
}

// Check finds out whether the log group can be read, and has had an audit record in the last ten minutes.
func (p *Poller) Check(ctx context.Context) (recent bool, err error) {
	if err := p.connect(ctx); err != nil {
		return false, err
	}
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(p.client, p.query(time.Now().Add(-10*time.Minute), time.Now()),
		func(o *cloudwatchlogs.FilterLogEventsPaginatorOptions) { o.StopOnDuplicateToken, o.Limit = true, 1 })
	for pages.HasMorePages() {
		if page, err := pages.NextPage(ctx); err != nil || len(page.Events) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

func (p *Poller) query(from, to time.Time) *cloudwatchlogs.FilterLogEventsInput {
	query := &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName:        &p.settings.LogGroup,
		LogStreamNamePrefix: new(streamPrefix),
		StartTime:           new(from.UnixMilli()),
		EndTime:             new(to.UnixMilli()),
	}
	if p.settings.FilterPattern != "" {
		query.FilterPattern = &p.settings.FilterPattern
	}
	return query
}

func (p *Poller) connect(ctx context.Context) error {
	if p.client != nil {
		return nil
	}
	loaded, err := config.LoadDefaultConfig(ctx, p.options...)
	if err == nil {
		p.client = cloudwatchlogs.NewFromConfig(loaded)
	}
	return err
}
