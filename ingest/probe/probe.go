// Package probe checks that names resolve from where it runs.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"aftershock.dev/aftershock/ingest/internal/dnslog"
)

// attempts keeps one lost packet from failing a check.
const attempts = 2

// Failure is a name that did not resolve. The correlator reads its text from the kubelet's Event.
type Failure struct {
	// Class is the kind of failure, named as for the lines of a DNS server's log.
	Class  string
	Name   string
	Server string
	Detail string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("dns probe: %s resolving %s via %s: %s", f.Class, f.Name, f.Server, f.Detail)
}

// Check resolves the names at once and returns a *Failure for the first that does not resolve. They are
// taken as absolute, so that the search path neither hides nor multiplies a failure. An empty server means
// those of /etc/resolv.conf. The timeout is for each of two attempts.
func Check(ctx context.Context, names []string, server string, timeout time.Duration) error {
	failures := make([]*Failure, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() {
			for range attempts {
				if failures[i] = resolve(ctx, strings.TrimSuffix(name, ".")+".", server, timeout); failures[i] == nil {
					return
				}
			}
		})
	}
	group.Wait()
	for _, failure := range failures {
		if failure != nil {
			return failure
		}
	}
	return nil
}

func resolve(ctx context.Context, name, server string, timeout time.Duration) *Failure {
	var asked atomic.Pointer[string]
	asked.Store(new("unknown:53"))
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if server != "" {
			address = server
		}
		asked.Store(&address)
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := resolver.LookupHost(ctx, name)
	if err == nil {
		return nil
	}
	failure := &Failure{Class: "other", Name: name, Server: *asked.Load(), Detail: err.Error()}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		// The text before the last colon holds the local port, which would make every Event a new one.
		failure.Class, failure.Detail = classify(dns), strings.TrimSpace(dns.Err[strings.LastIndex(dns.Err, ":")+1:])
	}
	return failure
}

// classify goes by the text, because the resolver does not keep the system call's error.
func classify(err *net.DNSError) string {
	switch text := err.Err; {
	case err.IsTimeout:
		return "timeout"
	case text == "server misbehaving" && err.IsTemporary:
		return "servfail"
	case text == "server misbehaving":
		return "rcode_refused"
	}
	return dnslog.Class(err.Err)
}
