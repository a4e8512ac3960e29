//go:build !linux

package inputs

import (
	"io"
	"os"
)

func sparingCache(f *os.File, _ int64) io.Reader { return f }
