package rules

import "strings"

// FieldName shortens one of Change.Paths for a sentence: "the label app", "image".
func FieldName(path string) string {
	for _, keyed := range [...]struct{ prefix, noun string }{
		{"metadata.labels[", "label"}, {"metadata.annotations[", "annotation"}, {"spec.taints[", "taint"},
	} {
		if rest, ok := strings.CutPrefix(path, keyed.prefix); ok {
			key, _, _ := strings.Cut(rest, "]")
			return "the " + keyed.noun + " " + key
		}
	}
	for _, list := range []string{"containers[", "webhooks["} {
		if _, rest, ok := strings.Cut(path, list); ok {
			if _, inner, ok := strings.Cut(rest, "]."); ok {
				return strings.TrimSuffix(inner, ".value")
			}
		}
	}
	return strings.TrimPrefix(strings.TrimPrefix(path, "spec.template."), "spec.")
}
