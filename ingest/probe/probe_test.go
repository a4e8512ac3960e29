package probe_test

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"aftershock.dev/aftershock/ingest/probe"
)

// serve answers on loopback. The function picks the code, or drops the query.
func serve(t *testing.T, decide func(name string) (code dnsmessage.RCode, drop bool)) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		buffer := make([]byte, 1500)
		for {
			n, from, err := conn.ReadFrom(buffer)
			var message dnsmessage.Message
			if err != nil || message.Unpack(buffer[:n]) != nil {
				return
			}
			question := message.Questions[0]
			code, drop := decide(question.Name.String())
			if drop {
				continue
			}
			message.Response, message.RecursionAvailable, message.RCode, message.Additionals = true, true, code, nil
			if code == dnsmessage.RCodeSuccess && question.Type == dnsmessage.TypeA {
				message.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
					Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
				}}
			}
			answer, _ := message.Pack()
			_, _ = conn.WriteTo(answer, from)
		}
	}()
	return conn.LocalAddr().String()
}

func TestCheckNamesTheFailure(t *testing.T) {
	server := serve(t, func(name string) (dnsmessage.RCode, bool) {
		return map[string]dnsmessage.RCode{
			"servfail.test.": dnsmessage.RCodeServerFailure,
			"refused.test.":  dnsmessage.RCodeRefused,
			"missing.test.":  dnsmessage.RCodeNameError,
		}[name], name == "dropped.test."
	})
	require.NoError(t, probe.Check(t.Context(), []string{"good.test", "also.test."}, server, time.Minute))
	for name, want := range map[string]string{
		"servfail.test": "dns probe: servfail resolving servfail.test. via " + server + ": server misbehaving",
		"refused.test":  "dns probe: rcode_refused resolving refused.test. via " + server + ": server misbehaving",
		"missing.test":  "dns probe: other resolving missing.test. via " + server + ": no such host",
	} {
		require.EqualError(t, probe.Check(t.Context(), []string{"good.test", name}, server, time.Minute), want)
	}
	require.EqualError(t, probe.Check(t.Context(), []string{"dropped.test"}, server, 300*time.Millisecond),
		"dns probe: timeout resolving dropped.test. via "+server+": i/o timeout")
}

func TestCheckSeesThatNothingListens(t *testing.T) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	server := conn.LocalAddr().String()
	require.NoError(t, conn.Close())
	require.EqualError(t, probe.Check(t.Context(), []string{"any.test"}, server, time.Minute),
		"dns probe: connection_refused resolving any.test. via "+server+": connection refused")
}

func TestCheckForgivesOneLostAttempt(t *testing.T) {
	var queries atomic.Int32
	server := serve(t, func(string) (dnsmessage.RCode, bool) {
		return dnsmessage.RCodeSuccess, queries.Add(1) <= 2 // A and AAAA
	})
	require.NoError(t, probe.Check(t.Context(), []string{"flaky.test"}, server, 2*time.Second))
	require.Greater(t, queries.Load(), int32(2))
}
