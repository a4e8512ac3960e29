package main

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProbeFailsWithOneLineForTheKubelet(t *testing.T) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	server := conn.LocalAddr().String()
	require.NoError(t, conn.Close())

	var out strings.Builder
	p := &process{stdout: &out, stderr: &out}
	require.Equal(t, exitFailed, execute(t.Context(), []string{"aftershock", "probe", "--server", server, "--timeout", "1m", "a.test"}, p))
	require.Equal(t, "dns probe: connection_refused resolving a.test. via "+server+": connection refused\n", out.String())
	require.Equal(t, exitError, execute(t.Context(), []string{"aftershock", "probe", "--server", "127.0.0.1", "a.test"}, p))
}
