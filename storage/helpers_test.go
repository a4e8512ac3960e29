package storage

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// patience is how long a test waits for what must happen. Only a failing test uses it up.
const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

func openDir(t *testing.T) *Dir {
	t.Helper()
	dir, err := OpenDir(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, dir.Close()) })
	return dir
}

func embed(t *testing.T) *Bus {
	t.Helper()
	bus, err := Embed(openDir(t), Options{})
	require.NoError(t, err)
	t.Cleanup(bus.Close)
	return bus
}

// external is a NATS server on loopback that can be stopped, and started again on its port.
type external struct {
	t      *testing.T
	opts   server.Options
	server *server.Server
}

func startExternal(t *testing.T) *external {
	e := &external{t: t, opts: server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true}}
	e.start()
	t.Cleanup(e.stop)
	return e
}

func (e *external) start() {
	var err error
	e.server, err = server.NewServer(e.opts.Clone())
	require.NoError(e.t, err)
	e.server.Start()
	require.True(e.t, e.server.ReadyForConnections(patience))
	e.opts.Port = e.server.Addr().(*net.TCPAddr).Port
}

func (e *external) stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}

func (e *external) connect(opts Options) *Bus {
	opts.URL = e.server.ClientURL()
	bus, err := Connect(opts)
	require.NoError(e.t, err)
	e.t.Cleanup(bus.Close)
	eventually(e.t, func() bool { return bus.Err() == nil })
	return bus
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 10*time.Millisecond)
}

// background runs a function until the test ends or stop is called.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-result)
	})
	t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}
