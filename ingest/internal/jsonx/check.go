package jsonx

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting that is read.
const MaxDepth = 1000

// The faults of a value. None quotes the input, which may hold secrets.
var (
	ErrTooDeep = errors.New("nested more than 1,000 levels deep")
	ErrCut     = errors.New("the JSON ends before it is complete")
	ErrSyntax  = errors.New("not valid JSON")
)

// Object is the members of a JSON object, in their order and still encoded.
type Object []Member

// Member is one name and its encoded value.
type Member struct{ Name, Raw string }

// Get returns the first of the named members that is present and not null.
func (o Object) Get(names ...string) gjson.Result {
	for _, name := range names {
		for i := range o {
			if o[i].Name == name && o[i].Raw != "null" {
				return Parse(o[i].Raw)
			}
		}
	}
	return gjson.Result{}
}

// Parse is gjson.Parse for exactly one encoded value, whose end it need not look for.
func Parse(raw string) gjson.Result {
	if len(raw) >= len(`""`) && raw[0] == '"' && strings.IndexByte(raw, '\\') < 0 {
		return gjson.Result{Type: gjson.String, Raw: raw, Str: raw[1 : len(raw)-1]}
	}
	return gjson.Parse(raw)
}

// Unquote returns the string that raw encodes, and "" for any other value.
func Unquote(raw string) string { return Parse(raw).Str }

// Has reports whether the named member is present.
func (o Object) Has(name string) bool {
	for i := range o {
		if o[i].Name == name {
			return true
		}
	}
	return false
}

// String encodes the object.
func (o Object) String() string {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, m.Name) // Its one error is invalid UTF-8, which it replaces.
		out = append(append(out, ':'), m.Raw...)
	}
	return View(append(out, '}'))
}

// Split cuts an object that is known to be valid into its members.
func Split(v gjson.Result) Object {
	if !v.IsObject() {
		return nil
	}
	o := make(Object, 0, 10)
	v.ForEach(func(name, value gjson.Result) bool {
		o = append(o, Member{name.Str, value.Raw})
		return true
	})
	return o
}

// Checker validates JSON. Its zero value is ready, and it is not safe for concurrent use.
type Checker struct {
	dec     jsontext.Decoder
	in      bytes.Buffer
	members Object
}

// Lenient returns the options under which all input is read: logs do hold repeated names and stray bytes.
func Lenient() []jsontext.Options {
	return []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
}

func (c *Checker) reset(text string) {
	// The decoder reads a bytes.Buffer in place and never writes to it.
	c.in = *bytes.NewBuffer(unsafe.Slice(unsafe.StringData(text), len(text)))
	c.dec.Reset(&c.in, Lenient()...)
}

// Check validates that text is one value and nothing more.
func (c *Checker) Check(text string) error {
	_, n, err := c.Next(text)
	if err == nil && strings.TrimSpace(text[n:]) != "" {
		return ErrSyntax
	}
	return err
}

// Next validates the value at the start of text and returns its length. For an object it also returns the
// members, found in the same pass, which are good until the next call.
func (c *Checker) Next(text string) (members Object, n int, err error) {
	c.reset(text)
	c.members = slices.Grow(c.members[:0], 24)
	if c.dec.PeekKind() == '{' {
		err = c.object(text)
	} else {
		_, err = c.dec.ReadValue()
	}
	if err != nil {
		return nil, 0, Explain(err, text)
	}
	n = int(c.dec.InputOffset())
	if c.tooDeep(text[:n]) {
		return nil, 0, ErrTooDeep
	}
	return c.members, n, nil
}

func (c *Checker) object(text string) error {
	if _, err := c.dec.ReadToken(); err != nil {
		return err
	}
	for c.dec.PeekKind() == '"' {
		name, err := c.raw(text)
		if err != nil {
			return err
		}
		value, err := c.raw(text)
		if err != nil {
			return err
		}
		c.members = append(c.members, Member{Unquote(name), value})
	}
	_, err := c.dec.ReadToken()
	return err
}

func (c *Checker) raw(text string) (string, error) {
	value, err := c.dec.ReadValue()
	if err != nil {
		return "", err
	}
	end := int(c.dec.InputOffset())
	return text[end-len(value) : end], nil
}

func (c *Checker) tooDeep(text string) bool {
	// Counting brackets is many times faster than following them, and nearly always enough.
	if len(text) <= MaxDepth || strings.Count(text, "{")+strings.Count(text, "[") <= MaxDepth {
		return false
	}
	c.reset(text)
	for {
		if _, err := c.dec.ReadToken(); err != nil || c.dec.StackDepth() == 0 {
			return false
		}
		if c.dec.StackDepth() > MaxDepth {
			return true
		}
	}
}

// Explain turns the error from decoding text into one of this package's faults.
func Explain(err error, text string) error {
	switch {
	case new(Checker).tooDeep(text):
		return ErrTooDeep
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return ErrCut
	default:
		return ErrSyntax
	}
}
