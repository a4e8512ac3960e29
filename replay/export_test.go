package replay

// WithRunSize makes small inputs spill to disk.
func (o Options) WithRunSize(bytes int) Options {
	o.runSize = bytes
	return o
}
