package trim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
)

// maxLeafDepth is the level below which all counts as secret. It lies above that at which jsonx stops parsing.
const maxLeafDepth = 32

// leaf adds a whole object or list as one field of compact JSON with sorted names. If any part of it is
// secret, all of it becomes one digest: a digest inside JSON would not be known for one.
func (f *flattener) leaf(at position, v *jsonx.Node) {
	w := leafWriter{f: f}
	w.write(at, v)
	if w.secret || len(w.out) > maxValue {
		f.add(f.t.digest(string(w.out)))
	} else {
		f.add(string(w.out))
	}
}

type leafWriter struct {
	f      *flattener
	out    []byte
	secret bool
}

func (w *leafWriter) write(at position, v *jsonx.Node) {
	w.secret = w.secret || at.level > maxLeafDepth
	switch {
	case v.IsScalar():
		w.scalar(at.zone, v)
	case v.IsArray():
		w.out = append(w.out, '[')
		previous := ""
		for item := range v.Items() {
			next := position{zone: at.zone.item(), level: at.level + 1}
			if strings.HasPrefix(previous, "-") && !strings.HasPrefix(item.Str(), "$") && !strings.HasPrefix(item.Str(), "-") && secretFlag.MatchString(previous) {
				next.zone = hidden
			}
			w.comma()
			w.write(next, item)
			previous = item.Str()
		}
		w.out = append(w.out, ']')
	default:
		w.object(at, v)
	}
}

func (w *leafWriter) scalar(z zone, v *jsonx.Node) {
	if z.hides() || holdsCredential(v.Str()) {
		w.secret = true
		w.f.secret(v.Str())
	}
	if v.IsString() {
		w.quote(v.Str())
	} else {
		w.out = append(w.out, v.Scalar()...)
	}
}

func (w *leafWriter) object(at position, v *jsonx.Node) {
	type member struct {
		name  string
		value *jsonx.Node
	}
	members := make([]member, 0, 8)
	for name, value := range v.Members() {
		members = append(members, member{name, value})
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	w.out = append(w.out, '{')
	for _, m := range members {
		if next, ok := w.f.enter(at, m.name, m.value); ok && !m.value.IsNull() {
			w.comma()
			w.quote(m.name)
			w.out = append(w.out, ':')
			w.write(next, m.value)
		}
	}
	w.out = append(w.out, '}')
}

func (w *leafWriter) comma() {
	if last := w.out[len(w.out)-1]; last != '{' && last != '[' {
		w.out = append(w.out, ',')
	}
}

func (w *leafWriter) quote(s string) {
	w.out, _ = jsontext.AppendQuote(w.out, s) // Its one error is invalid UTF-8, which it replaces.
}
