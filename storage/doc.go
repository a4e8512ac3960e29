// Package storage keeps opaque bytes safe: in NATS JetStream what processes share, and in bbolt what one
// process needs at hand.
//
// A [Bus] is a connection to NATS, embedded or external. On it, each cluster has a [Stream] of messages, a
// [Lease] that says who reads it and a snapshot of its reader's [State]; the [Ledger] records deliveries.
// A [Dir] is the local folder, with a State file for each cluster and the [Queue] that rides out a partition.
package storage
