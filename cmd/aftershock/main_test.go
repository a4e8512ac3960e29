package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// TestMain lets the test binary play the programs that the process tests start, so that nothing else is built.
func TestMain(m *testing.M) {
	role := os.Getenv("AFTERSHOCK_TEST_ROLE")
	if role == "" {
		// The process tests mostly wait, so more of them run at once than there may be cores.
		_ = flag.Set("test.parallel", "4")
		os.Exit(m.Run())
	}
	// Standard input closes when the test's own process ends, however it ends.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	if role == "aftershock" {
		main()
	}
	options, err := server.ProcessConfigFile(os.Args[1])
	var nats *server.Server
	if err == nil {
		nats, err = server.NewServer(options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitError)
	}
	nats.ConfigureLogger()
	nats.Start()
	nats.WaitForShutdown()
}
