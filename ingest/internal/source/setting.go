package source

import "errors"

// SettingError says which setting is wrong.
type SettingError struct {
	// Path is the setting's place, such as dns.targets[0].selector.
	Path string
	Err  error
}

func (e *SettingError) Error() string { return e.Path + ": " + e.Err.Error() }

func (e *SettingError) Unwrap() error { return e.Err }

// Invalid places an error under a path. It gives nil for nil.
func Invalid(path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*SettingError](err); ok {
		return &SettingError{Path: path + "." + inner.Path, Err: inner.Err}
	}
	return &SettingError{Path: path, Err: err}
}
