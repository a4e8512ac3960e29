package decode

import (
	"reflect"
	"strings"
)

// detach gives every string in *v memory of its own. Decoded strings point into the input, which may be large
// and is used again.
func detach[T any](v *T) *T {
	detachValue(reflect.ValueOf(v))
	return v
}

func detachValue(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(strings.Clone(v.String()))
	case reflect.Pointer:
		// A time's location cannot be set, and is left alone.
		if !v.IsNil() && v.CanInterface() {
			detachValue(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			detachValue(v.Field(i))
		}
	case reflect.Slice:
		for i := range v.Len() {
			detachValue(v.Index(i))
		}
	case reflect.Map:
		if labels, ok := v.Interface().(map[string]string); ok && labels != nil {
			own := make(map[string]string, len(labels))
			for key, value := range labels {
				own[strings.Clone(key)] = strings.Clone(value)
			}
			v.Set(reflect.ValueOf(own))
		}
	default:
	}
}
