//go:build !linux

package storage

import bolt "go.etcd.io/bbolt"

func release(*bolt.Tx) {}
