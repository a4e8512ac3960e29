package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
)

// Two requests pass between ingesters and correlators beside the stream. An empty reply is success.

// askForStream has a correlator create the stream. An ingester may not: whoever configures a stream can make
// it read from, or publish to, any other cluster's subjects.
func (s *Stream) askForStream(ctx context.Context) error {
	reply, err := s.bus.conn.RequestWithContext(ctx, subject(s.cluster, leafHello), nil)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return errors.New("no correlator is running to create the cluster's stream")
	case err != nil:
		return fmt.Errorf("ask a correlator for the cluster's stream: %w", err)
	case len(reply.Data) > 0:
		return fmt.Errorf("the correlator answered: %s", reply.Data)
	}
	return nil
}

// answerHellos creates streams for ingesters until the subscription is ended.
func (b *Bus) answerHellos(ctx context.Context) (*nats.Subscription, error) {
	return b.conn.QueueSubscribe("aftershock.*."+leafHello, "correlators", func(msg *nats.Msg) {
		token := strings.Split(msg.Subject, ".")[1]
		cluster, ok := unescape(token)
		if !ok || CheckCluster(cluster) != nil || !strings.HasPrefix(msg.Reply, subject(cluster, "inbox.")) {
			return
		}
		var answer []byte
		if _, err := b.Stream(cluster).open(ctx); err != nil {
			b.log.Error("cannot create a cluster's stream", "cluster", cluster, "error", err)
			answer = []byte(err.Error())
		}
		_ = msg.Respond(answer) // The ingester asks again.
	})
}

// AskToRelist asks the cluster's ingester to list its objects afresh, and returns nil if one agreed.
func (s *Stream) AskToRelist(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The reply must come under the cluster's prefix, as the ingester may publish nowhere else.
	inbox := subject(s.cluster, "inbox."+strings.TrimPrefix(nats.NewInbox(), nats.InboxPrefix))
	sub, err := s.bus.conn.SubscribeSync(inbox)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := s.bus.conn.PublishRequest(subject(s.cluster, leafRelist), inbox, nil); err != nil {
		return err
	}
	_, err = sub.NextMsgWithContext(ctx)
	return err
}

// OnRelist calls relist for each AskToRelist, for as long as the bus is open.
func (s *Stream) OnRelist(relist func()) error {
	_, err := s.bus.conn.Subscribe(subject(s.cluster, leafRelist), func(msg *nats.Msg) {
		relist()
		_ = msg.Respond(nil) // The correlator asks again.
	})
	return err
}
