package trim

import "aftershock.dev/aftershock/ingest/observation"

// Room is the memory behind what is trimmed: an object is good until the next object, and a patch until the next
// patch. Its zero value is ready, and it is not safe for concurrent use.
type Room struct {
	object        observation.Object
	labels        map[string]string
	managers      []observation.Manager
	conditions    []observation.Condition
	containers    []observation.Container
	intent, patch flat
}

// flat is the memory behind a list of fields.
type flat struct {
	fields []observation.Field
	// path is that of the field under way, and paths holds those of the fields so far.
	path, paths []byte
}

// orNil keeps an empty list the same whether its memory was used before or not.
func orNil[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}
