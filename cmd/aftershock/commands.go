package main

import "github.com/spf13/cobra"

// commands lists every command.
func commands(p *process) []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(p),
		newIngestCommand(p),
		newCorrelateCommand(p),
		newSilenceCommand(p),
		newForwardCommand(p),
		newReplayCommand(p),
		newRulesCommand(p),
		newProbeCommand(p),
		newDoctorCommand(p),
		newVersionCommand(p),
	}
}
