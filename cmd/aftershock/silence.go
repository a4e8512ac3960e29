package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"aftershock.dev/aftershock/cmd/internal/config"
	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks"
)

// silenceCommand is what the subcommands of aftershock silence share.
type silenceCommand struct {
	*process
	client sinks.Client
	by     string
}

func newSilenceCommand(p *process) *cobra.Command {
	c := &silenceCommand{process: p}
	cmd := &cobra.Command{
		Use:   "silence",
		Short: "List, set and lift the silences of a running Aftershock",
		Long: `A silence keeps the incidents that it covers from being announced. They are still found, and shown
on the pages and in the API. These commands call that API, with AFTERSHOCK_TOKEN.`,
		Example: `  # Keep quiet about one namespace during a migration
  aftershock silence set --namespace shop --for 2h --comment "moving the database"

  aftershock silence list`,
	}
	cmd.PersistentFlags().StringVar(&c.client.URL, "url", "http://"+config.DefaultListen, "the `URL` of the running Aftershock")
	cmd.AddCommand(c.list(), c.set(), c.lift())
	return cmd
}

// action prepares the client for a subcommand.
func (c *silenceCommand) action(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := config.CheckURL(c.client.URL); err != nil {
			return fmt.Errorf("--url: %w", err)
		}
		c.client.Token = config.Token(c.getenv)
		c.by = cmp.Or(c.by, c.getenv("USER"), c.getenv("USERNAME"))
		return run(cmd, args)
	}
}

func (c *silenceCommand) list() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the silences that hold",
		Example: `  aftershock silence list -o json`,
		Args:    cobra.NoArgs,
		RunE: c.action(func(cmd *cobra.Command, _ []string) error {
			if output != "text" && output != "json" {
				return fmt.Errorf("--output must be text or json, not %q", output)
			}
			silences, err := c.client.Silences(cmd.Context())
			if err != nil {
				return err
			}
			if output == "text" {
				return printSilences(c.stdout, silences)
			}
			for _, silence := range silences {
				if err := json.NewEncoder(c.stdout).Encode(silence); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "text", "the `format`: text, or json with one silence a line")
	completeValues(cmd, "output", "text", "json")
	return cmd
}

func printSilences(w io.Writer, silences []incident.Silence) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tCLUSTER\tINCIDENT\tRULE\tNAMESPACE\tUNTIL\tBY\tCOMMENT") // Flush returns a failure to write.
	for _, s := range silences {
		cells := []string{s.ID, s.Cluster, s.Incident, s.Rule, s.Namespace, s.Until.UTC().Format(time.RFC3339), s.By, s.Comment}
		for i, cell := range cells {
			// Someone else wrote this text, and a terminal would obey its control characters.
			if strings.ContainsFunc(cell, func(r rune) bool { return !strconv.IsGraphic(r) }) {
				cell = strconv.QuoteToGraphic(cell)
			}
			cells[i] = cmp.Or(cell, "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func (c *silenceCommand) set() *cobra.Command {
	var (
		silence incident.Silence
		span    time.Duration
	)
	cmd := &cobra.Command{
		Use:   "set",
		Short: "Set a silence, and print its ID",
		Long:  `The silence covers the incidents that match all that is given. With only --cluster, it covers that whole cluster.`,
		Example: `  aftershock silence set --rule dns-failing --for 30m
  aftershock silence set --cluster staging --for 12h --comment "upgrade"`,
		Args: cobra.NoArgs,
		RunE: c.action(func(cmd *cobra.Command, _ []string) error {
			if span <= 0 {
				return errors.New("--for: must be above zero")
			}
			silence.By, silence.Until = c.by, time.Now().Add(span)
			set, err := c.client.Silence(cmd.Context(), silence)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(c.stdout, set.ID)
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&silence.Incident, "incident", "", "cover the incident with this `ID`")
	flags.StringVar(&silence.Rule, "rule", "", "cover the incidents of the rule with this `NAME`")
	flags.StringVarP(&silence.Namespace, "namespace", "n", "", "cover the incidents that lie wholly in this `NAMESPACE`")
	flags.StringVar(&silence.Cluster, "cluster", "", "the cluster's `NAME`; needed where there are several")
	flags.DurationVar(&span, "for", time.Hour, "how long it holds")
	flags.StringVar(&silence.Comment, "comment", "", "the reason, as `TEXT` for others to read")
	flags.StringVar(&c.by, "by", "", "your `NAME` (default $USER)")
	_ = cmd.RegisterFlagCompletionFunc("rule", completeRule) // The flag exists.
	cmd.MarkFlagsOneRequired("incident", "rule", "namespace", "cluster")
	return cmd
}

func (c *silenceCommand) lift() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lift ID",
		Short:   "End a silence, and announce what it held back",
		Example: `  aftershock silence lift k3x7q2m5ad4z`,
		Args:    cobra.ExactArgs(1),
		RunE: c.action(func(cmd *cobra.Command, args []string) error {
			return c.client.Unsilence(cmd.Context(), args[0], c.by)
		}),
	}
	cmd.Flags().StringVar(&c.by, "by", "", "your `NAME` (default $USER)")
	return cmd
}
