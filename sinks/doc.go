// Package sinks takes incidents to people: to Slack, a tracing back end, Alertmanager, a webhook or a
// terminal, and to its own pages and API.
//
// A [Dispatcher] drains the outbox of each cluster that the process serves. It decides what to send by
// comparing an incident with what the [Ledger] says was sent, so an incident may come through any number of
// times, in any process, and is announced once. [WriteText], [WriteMarkdown] and [WriteHTML] render the
// report of a replay.
package sinks
