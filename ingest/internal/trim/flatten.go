package trim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
	"aftershock.dev/aftershock/ingest/observation"
)

const (
	// maxValue and maxText bound a leaf and an allowed ConfigMap's entry. A longer one becomes a digest.
	maxValue = 2 << 10
	maxText  = 8 << 10
	// An object over maxFields or maxIntent bytes is flattened again, less deeply.
	maxFields    = 1500
	maxIntent    = 128 << 10
	maxPathDepth = 16
)

// flattener turns JSON into fields. The outcome does not depend on the order of members.
type flattener struct {
	t *Trimmer
	// patch makes null a removal, and plain keeps a ConfigMap's text.
	patch, plain bool
	// depth is the number of steps after which a whole subtree is one leaf.
	depth    int
	onSecret func(string)

	*flat
	size int
}

// flatten returns the sorted fields that walk produces, as deep as the bounds allow.
func (t *Trimmer) flatten(f flattener, walk func(*flattener)) []observation.Field {
	f.t, f.path = t, f.path[:0]
	for _, depth := range [...]int{maxPathDepth, 6, 3, 2, 1} {
		f.depth, f.fields, f.paths, f.size = depth, f.fields[:0], f.paths[:0], 0
		if walk(&f); !f.full() {
			break
		}
	}
	slices.SortStableFunc(f.fields, func(a, b observation.Field) int { return cmp.Compare(a.Path, b.Path) })
	// Of a patch's several writes to one path, the last one counts.
	kept := f.fields[:0]
	for i, field := range f.fields {
		if i+1 == len(f.fields) || f.fields[i+1].Path != field.Path {
			kept = append(kept, field)
		}
	}
	return orNil(kept)
}

func (f *flattener) full() bool {
	return len(f.fields) > maxFields || f.size > maxIntent
}

func (f *flattener) add(value string) {
	if !f.full() {
		f.size += len(f.path) + len(value)
		f.paths = append(f.paths, f.path...)
		f.fields = append(f.fields, observation.Field{Path: jsonx.View(f.paths[len(f.paths)-len(f.path):]), Value: value})
	}
}

// push adds a step to the path, and returns the length to cut it back to.
func (f *flattener) push(key string, bracket bool) int {
	mark := len(f.path)
	key = jsonx.Clip(key, jsonx.MaxName)
	switch {
	case bracket || !plainWord(key):
		f.path = append(append(append(f.path, '['), key...), ']')
	case mark == 0:
		f.path = append(f.path, key...)
	default:
		f.path = append(append(f.path, '.'), key...)
	}
	return mark
}

// root flattens one top-level member of an object, if it is intent.
func (f *flattener) root(key string, v *jsonx.Node) {
	switch key {
	case "apiVersion", "kind", "status":
	case "metadata":
		for name, member := range v.Members() {
			f.metadata(name, member)
		}
	default:
		f.member(position{}, key, v)
	}
}

func (f *flattener) metadata(key string, v *jsonx.Node) {
	if key == "labels" || key == "annotations" {
		mark := f.push("metadata", false)
		f.member(position{key: "metadata", level: 1}, key, v)
		f.path = f.path[:mark]
	}
}

// position is where in an object a value stands.
type position struct {
	key   string
	zone  zone
	level int
}

// enter steps into a member. It reports false for one that is left out.
func (f *flattener) enter(at position, key string, v *jsonx.Node) (position, bool) {
	if key == "@type" || (f.patch && strings.HasPrefix(key, "$")) || (at.zone == annotations && (bookkeeping(key) || copiesObject(v.Str()))) {
		return at, false
	}
	next := position{key: key, zone: at.zone.below(key, v.IsScalar()), level: at.level + 1}
	switch {
	case f.plain && at.level == 0 && (key == "data" || key == "binaryData"):
		next.zone = verbatim
	case at.zone == annotations && quotesVariables(v.Str()):
		next.zone = hidden
	}
	return next, true
}

// bracketed reports whether key is an entry of a map, as against a field.
func (at position) bracketed(key string) bool {
	switch at.key {
	case "data", "binaryData", "stringData":
		return true
	case "selector":
		return key != "matchLabels" && key != "matchExpressions"
	}
	return at.zone == keyed || at.zone == annotations || at.zone == environment
}

func (f *flattener) member(at position, key string, v *jsonx.Node) {
	if next, ok := f.enter(at, key, v); ok && !f.full() {
		mark := f.push(key, at.bracketed(key))
		f.value(next, v)
		f.path = f.path[:mark]
	}
}

func (f *flattener) value(at position, v *jsonx.Node) {
	switch {
	case v.IsNull():
		f.remove()
	case v.IsScalar():
		f.scalar(at.zone, v)
	case at.level >= f.depth:
		f.leaf(at, v)
	case v.IsArray():
		f.list(at, v)
	default:
		f.object(at, v)
	}
}

func (f *flattener) remove() {
	if f.patch {
		f.add("")
	}
}

func (f *flattener) object(at position, v *jsonx.Node) {
	empty := true
	for key, member := range v.Members() {
		if f.patch && key == "$patch" && member.Str() == "delete" {
			f.remove()
		}
		empty = empty && (key == "@type" || (member.IsNull() && !f.patch))
		f.member(at, key, member)
	}
	if empty && emptyMatters(at) {
		f.add("{}")
	}
}

// emptyMatters tells emptyDir: {} and podSelector: {} from the empty structs that serialisers write or drop at will.
func emptyMatters(at position) bool {
	switch at.key {
	case "metadata", "spec", "status", "resources", "securityContext", "strategy", "affinity", "data", "binaryData":
		return false
	}
	return at.zone == open
}

func (f *flattener) scalar(z zone, v *jsonx.Node) {
	text, limit := v.Scalar(), maxValue
	if z == verbatim {
		limit = maxText
	}
	switch {
	case z.hides(), z != verbatim && holdsCredential(text):
		f.secret(text)
		f.add(f.t.digest(text))
	case len(text) > limit:
		f.add(f.t.digest(text))
	case text == "":
		f.add(`""`)
	default:
		f.add(text)
	}
}

func (f *flattener) secret(text string) {
	if f.onSecret != nil {
		f.onSecret(text)
	}
}

// list flattens a list item by item if all its items have names, and as one leaf otherwise.
func (f *flattener) list(at position, v *jsonx.Node) {
	type named struct {
		name string
		item *jsonx.Node
	}
	var items []named
	for item := range v.Items() {
		if f.patch && item.Get("$patch").Str() == "replace" {
			continue
		}
		name, ok := itemName(at.key, item)
		if !ok || len(items) > maxFields {
			f.leaf(at, v)
			return
		}
		items = append(items, named{name, item})
	}
	if len(items) == 0 {
		f.remove()
	}
	// A volume may be mounted twice, and a taint's key may come with several effects.
	seen := make(map[string]int, len(items))
	for _, it := range items {
		name := it.name
		if seen[it.name]++; seen[it.name] > 1 {
			name += "#" + strconv.Itoa(seen[it.name])
		}
		f.item(at, name, it.item)
	}
}

func nameKey(list string) string {
	if list == "taints" || list == "tolerations" {
		return "key"
	}
	return "name"
}

func itemName(list string, item *jsonx.Node) (string, bool) {
	if !item.IsObject() {
		return "", false
	}
	name := item.Get(nameKey(list)).Str()
	if name == "" && list == "tolerations" {
		return "*", true
	}
	return name, name != ""
}

// item flattens a named item. The name is in the path, and is a field too only where there is no other.
func (f *flattener) item(list position, name string, v *jsonx.Node) {
	mark, before := f.push(name, true), len(f.fields)
	at := position{zone: list.zone.item(), level: list.level + 1}
	for key, member := range v.Members() {
		if f.patch && key == "$patch" && member.Str() == "delete" {
			f.remove()
		} else if key != nameKey(list.key) {
			f.member(at, key, member)
		}
	}
	if len(f.fields) == before {
		f.member(at, nameKey(list.key), jsonx.String(name))
	}
	f.path = f.path[:mark]
}

func plainWord(s string) bool {
	for i := range len(s) {
		if c := s[i]; (c|0x20 < 'a' || c|0x20 > 'z') && c != '_' && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}
