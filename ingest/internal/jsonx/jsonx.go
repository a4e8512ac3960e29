// Package jsonx reads JSON without decoding it into Go values.
//
// A Checker validates input and cuts it into members, of which the few that an envelope needs are read in place
// with gjson. An object of which most is read goes through a Parser, in one pass. Either way, strings point into
// memory that is used again, until they are copied out.
package jsonx

import (
	"iter"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// MaxName bounds names, labels and reasons. Kubernetes' own longest, a prefixed key, has 317 bytes.
const MaxName = 320

// View reads b as a string without copying it. The bytes must not change while the string is in use.
func View(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// UTF8 is View for input, in which it replaces what is not UTF-8.
func UTF8(b []byte) string {
	if utf8.Valid(b) {
		return View(b)
	}
	return strings.ToValidUTF8(View(b), "\uFFFD")
}

// Members yields an object's members, and nothing for any other value.
func Members(v gjson.Result) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		if v.IsObject() {
			v.ForEach(func(key, value gjson.Result) bool { return yield(key.Str, value) })
		}
	}
}

// Items yields an array's items, and nothing for any other value.
func Items(v gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if v.IsArray() {
			v.ForEach(func(_, value gjson.Result) bool { return yield(value) })
		}
	}
}

// Embedded returns the object or array that a string holds, as table exports write them, or else v itself.
func Embedded(v gjson.Result) gjson.Result {
	if v.Type != gjson.String {
		return v
	}
	text := strings.TrimSpace(v.Str)
	if text == "" || (text[0] != '{' && text[0] != '[') || new(Checker).Check(text) != nil {
		return v
	}
	return gjson.Parse(text)
}

// Text returns a string value cut to MaxName, and "" for any other value.
func Text(v gjson.Result) string {
	return Clip(v.Str, MaxName)
}

// Clip puts an ellipsis in place of all past limit bytes.
func Clip(s string, limit int) string {
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}

// Time reads a time in the spellings of ParseTime. It is zero for anything else.
func Time(v gjson.Result) time.Time {
	switch v.Type {
	case gjson.String:
		return ParseTime(v.Str)
	case gjson.Number:
		return ParseTime(v.Raw)
	default:
		return time.Time{}
	}
}

// ParseTime reads RFC 3339, the spellings of log consoles, in UTC unless they name an offset, and Unix times in
// seconds down to nanoseconds. It is zero for anything else, and for dates that could be read in two ways.
func ParseTime(s string) time.Time {
	if len(s) < len("1000000000") || len(s) > 48 {
		return time.Time{}
	}
	if t, err := time.Parse(time.RFC3339Nano, s); err == nil {
		return plausible(t)
	}
	if t, ok := unixTime(s); ok {
		return plausible(t)
	}
	for _, layout := range [...]string{
		"2006-01-02 15:04:05", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700",
		"2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 Z0700",
		"2006/01/02 15:04:05", "02/Jan/2006:15:04:05 -0700", "1/2/2006, 3:04:05 PM",
	} {
		if t, err := time.Parse(layout, s); err == nil {
			return plausible(t)
		}
	}
	return time.Time{}
}

// unixTime tells the unit by the number of digits, which holds from 2001 to 2286.
func unixTime(s string) (time.Time, bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	if len(whole) < 10 || len(whole) > 19 || (len(whole)-10)%3 != 0 {
		return time.Time{}, false
	}
	nanos, err := strconv.ParseUint((whole + fraction + "000000000")[:19], 10, 63)
	return time.Unix(0, int64(nanos)), err == nil
}

// plausible keeps times within what nanoseconds since 1970 can express, and takes the epoch itself as unset.
func plausible(t time.Time) time.Time {
	const year1971, year2200 = 31536000, 7258118400
	if s := t.Unix(); s < year1971 || s > year2200 {
		return time.Time{}
	}
	return t.UTC()
}
