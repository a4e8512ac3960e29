package trim

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
)

// maxLeafDepth bounds the passes over one value, as each level of nesting costs one.
const maxLeafDepth = 32

// leaf adds a whole object or list as one field of compact JSON with sorted names. If any part of it is
// secret, all of it becomes one digest: a digest inside JSON would not be known for one.
func (f *flattener) leaf(at position, v gjson.Result) {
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

func (w *leafWriter) write(at position, v gjson.Result) {
	switch {
	case v.Type != gjson.JSON:
		w.scalar(at.zone, v)
	case at.level > maxLeafDepth:
		value := jsontext.Value(v.Raw)
		_ = value.Canonicalize(jsonx.Lenient()...) // It was valid, and stays as it is otherwise.
		w.out, w.secret = append(w.out, value...), true
	case v.IsArray():
		w.out = append(w.out, '[')
		previous := ""
		for item := range jsonx.Items(v) {
			next := position{zone: at.zone.item(), level: at.level + 1}
			if strings.HasPrefix(previous, "-") && !strings.HasPrefix(item.Str, "$") && !strings.HasPrefix(item.Str, "-") && secretFlag.MatchString(previous) {
				next.zone = hidden
			}
			w.comma()
			w.write(next, item)
			previous = item.Str
		}
		w.out = append(w.out, ']')
	default:
		w.object(at, v)
	}
}

func (w *leafWriter) scalar(z zone, v gjson.Result) {
	if z.hides() || holdsCredential(v.Str) {
		w.secret = true
		w.f.secret(v.Str)
	}
	if v.Type == gjson.String {
		w.quote(v.Str)
	} else {
		w.out = append(w.out, literal(v)...)
	}
}

func (w *leafWriter) object(at position, v gjson.Result) {
	members := jsonx.Split(v)
	slices.SortStableFunc(members, func(a, b jsonx.Member) int { return cmp.Compare(a.Name, b.Name) })
	w.out = append(w.out, '{')
	for _, m := range members {
		value := gjson.Parse(m.Raw)
		if next, ok := w.f.enter(at, m.Name, value); ok && value.Type != gjson.Null {
			w.comma()
			w.quote(m.Name)
			w.out = append(w.out, ':')
			w.write(next, value)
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

// literal spells a number, a boolean or null in one way: exports write 3 as 3.0, and 1000000 as 1e+06.
func literal(v gjson.Result) string {
	if v.Type != gjson.Number || !strings.ContainsAny(v.Raw, ".eE") {
		return v.Raw
	}
	if v.Num == math.Trunc(v.Num) && math.Abs(v.Num) < 1e21 {
		return strconv.FormatFloat(v.Num, 'f', -1, 64)
	}
	return strconv.FormatFloat(v.Num, 'g', -1, 64)
}
