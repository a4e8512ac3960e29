package sinks

import (
	"context"
	"errors"
	"fmt"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/trace"
)

// ExportTraces sends the whole trace of each incident that was not withdrawn to the endpoint that the standard
// OTEL_* variables name. Of the options it reads only Getenv and HTTPClient. It stops at the first failure.
func ExportTraces(ctx context.Context, o Options, incidents []incident.Incident) error {
	w := &wiring{options: o.withDefaults()}
	client, err := trace.NewClient(w.options.Getenv, w.options.HTTPClient)
	if err != nil {
		return err
	}
	if client == nil {
		return errors.New("nowhere to export traces to: set OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	defer client.Close()
	w.secrets.add(client.Secrets...)
	for _, inc := range incidents {
		if inc.State == incident.Withdrawn {
			continue
		}
		if err := client.Export(ctx, &inc); err != nil {
			return fmt.Errorf("export the trace of incident %s: %s", inc.ID, w.secrets.scrub(err.Error()))
		}
	}
	return nil
}
