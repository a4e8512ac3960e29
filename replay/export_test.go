package replay

import (
	"context"
	"errors"

	"aftershock.dev/aftershock/correlate"
	"aftershock.dev/aftershock/replay/internal/spill"
	"aftershock.dev/aftershock/rules"
)

// WithRunSize makes small inputs spill to disk.
func (o Options) WithRunSize(bytes int) Options {
	o.runSize = bytes
	return o
}

// StartsAgain reports whether Run has to give up its early start.
func StartsAgain(ctx context.Context, paths []string, opts Options, set *rules.Set) (bool, error) {
	r, err := newReader(paths, opts)
	if err != nil {
		return false, err
	}
	if _, err = r.readAndCorrelate(ctx, correlate.Options{}, set); errors.Is(err, spill.ErrOvertaken) {
		return true, r.rec.Close()
	}
	return false, errors.Join(err, r.rec.Close())
}
