package auditlog

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
)

// Most bytes of an audit log are of no use: the bodies of leases, the request of an update, the field sets in
// managedFields. An API server always writes its members in one order, so a plain search for their names cuts
// a line into them without going through those bytes. A name cannot be mistaken for text within a string, where
// its quotes would be escaped. Wherever a line is not exactly as expected it is left to the full decoder, and
// a test holds the two to the same outcome.

const (
	userKey        = `,"user":`
	impersonateKey = `,"impersonatedUser":`
	addressesKey   = `,"sourceIPs":`
	requestKey     = `,"requestObject":`
	responseKey    = `,"responseObject":`
	receivedKey    = `,"requestReceivedTimestamp":`
)

// Skim reads a line that an API server wrote itself. It reports false for one that is laid out in any other way,
// is cut short, has lost a brace or runs into another record. Other damage goes unnoticed within a value that is
// never read.
func Skim(line string, r *Record) bool {
	rest, ok := strings.CutPrefix(line, `{"kind":"Event","apiVersion":"audit.k8s.io/v1"`)
	if !ok {
		return false
	}
	if opened := strings.Count(line, "{"); opened != strings.Count(line, "}") || opened+strings.Count(line, "[") > jsonx.MaxDepth {
		return false
	}
	c := cutter(rest)
	*r = Record{skimmed: true}
	level := c.text(`,"level":`)
	r.ID = c.text(`,"auditID":`)
	stage, uri := c.text(`,"stage":`), c.text(`,"requestURI":`)
	r.verb = c.text(`,"verb":`)
	if !c.caller(r) || !c.object(r) {
		return false
	}
	c.status(r)

	// The bodies lie between here and the time. Either name may come again within them, as anybody can write a body.
	end := findOnly(string(c), receivedKey, len(`,"request`))
	if end < 0 {
		return false
	}
	bodies := c.before("", end)
	if at := findOnly(bodies, responseKey, len(`,"response`)); at >= 0 && level == "RequestResponse" {
		bodies, r.response = bodies[:at], body(gjson.Parse(bodies[at+len(responseKey):]))
	} else if at != absent {
		return false
	}
	request, ok := strings.CutPrefix(bodies, requestKey)
	r.request = body(gjson.Parse(request))
	r.Time = jsonx.ParseTime(c.text(receivedKey))
	c.text(`,"stageTimestamp":`)
	if strings.HasSuffix(string(c), `"}}`) {
		r.annotations = c.before(`,"annotations":`, len(c)-1)
	}
	r.place(stage, uri)
	return c == "}" && ok == (bodies != "") && !r.Time.IsZero() && r.verb != ""
}

// cutter is the rest of a line. Each method takes a member off its front, if that has the given key.
type cutter string

// before takes the value that ends at an offset.
func (c *cutter) before(key string, end int) string {
	rest := string(*c)
	if !strings.HasPrefix(rest, key) || end < len(key) || end > len(rest) {
		return ""
	}
	*c = cutter(rest[end:])
	return rest[len(key):end]
}

// caller takes the users, their addresses and their agent.
func (c *cutter) caller(r *Record) bool {
	r.user = c.before(userKey, find(string(*c), addressesKey, len(`,"source`), 0))
	if i := find(r.user, impersonateKey, len(`,"impersonated`), 0); i >= 0 {
		r.user, r.impersonated = r.user[:i], gjson.Get(r.user[i+len(impersonateKey):], "username").Str
	}
	user := cutter(r.user)
	r.userName = user.text(`{"username":`)
	c.before(addressesKey, strings.Index(string(*c), `"]`)+len(`"]`))
	r.userAgent = c.text(`,"userAgent":`)
	return r.userName != "" && strings.HasSuffix(r.user, "}")
}

// object takes the reference to the object, if there is one.
func (c *cutter) object(r *Record) bool {
	if r.resource = c.text(`,"objectRef":{"resource":`); r.resource == "" {
		return true
	}
	r.namespace, r.name = c.text(`,"namespace":`), c.text(`,"name":`)
	c.text(`,"uid":`)
	r.group = c.text(`,"apiGroup":`)
	version := c.text(`,"apiVersion":`)
	c.text(`,"resourceVersion":`)
	r.subresource = c.text(`,"subresource":`)
	return c.before("", 1) == "}" && !strings.Contains(version, "/")
}

// status takes the response's status, which is short unless it tells of a failure.
func (c *cutter) status(r *Record) {
	const key, plain = `,"responseStatus":`, `,"responseStatus":{"metadata":{},"code":`
	rest := string(*c)
	if end := len(plain) + len("200"); len(rest) > end && strings.HasPrefix(rest, plain) && rest[end] == '}' {
		r.status = c.before(key, end+1)
		r.code, _ = strconv.Atoi(rest[len(plain):end])
	} else if strings.HasPrefix(rest, key) {
		end := find(rest, receivedKey, len(`,"request`), 0)
		for _, next := range [...]string{responseKey, requestKey} {
			if at := find(rest[:max(0, end)], next, len(next)-len(`Object":`), 0); at >= 0 {
				end = at
			}
		}
		r.status = c.before(key, end)
		r.code = int(gjson.Get(r.status, "code").Int())
	}
	r.code = cmp.Or(r.code, http.StatusOK)
}

func (c *cutter) text(key string) string {
	rest, ok := strings.CutPrefix(string(*c), key)
	if !ok || len(rest) < len(`""`) || rest[0] != '"' {
		return ""
	}
	end := 1 + strings.IndexByte(rest[1:], '"')
	if end > 0 && strings.IndexByte(rest[:end], '\\') < 0 {
		*c = cutter(rest[end+1:])
		return rest[1:end]
	}
	v := gjson.Parse(rest)
	*c = cutter(rest[len(v.Raw):])
	return v.Str
}

const (
	absent   = -1
	repeated = -2
)

// find returns the offset of key in text, looking from an offset on. It searches for key[rare:], as a search
// is many times faster if it begins with a rare byte, such as a capital.
func find(text, key string, rare, from int) int {
	for from < len(text) {
		i := strings.Index(text[from:], key[rare:])
		if i < 0 {
			break
		}
		if from += i + len(key) - rare; strings.HasSuffix(text[:from], key) {
			return from - len(key)
		}
	}
	return absent
}

func findOnly(text, key string, rare int) int {
	at := find(text, key, rare, 0)
	if at >= 0 && find(text, key, rare, at+len(key)) >= 0 {
		return repeated
	}
	return at
}

// withoutFieldSets takes the bulk of managedFields out of a skimmed body, if that is a built-in object. What it
// returns is good until the next call. It keeps the managers' names and times where they may be of use.
func (r *Observer) withoutFieldSets(object string) string {
	const (
		listKey  = `"managedFields":[`
		entryKey = `{"manager":`
		setKey   = `,"fieldsType":"FieldsV1","fieldsV1":{`
	)
	if !r.skimmed || r.group != "" {
		return object
	}
	managers := r.subresource != "status" && r.resource != "events"
	start := find(object, listKey+entryKey, len(`"managed`), 0) + len(listKey)
	if start < len(listKey) {
		return object
	}
	// The list is the last member of metadata, and holds no other.
	end := find(object, `}]},"`, 1, start) + 1
	if end == 0 || strings.IndexByte(object[start:end], '[') >= 0 {
		return object
	}
	out := append(r.scratch[:0], object[:start]...)
	for list := object[start:end]; managers && list != ""; {
		set, next := find(list, setKey, len(`,"fieldsType":"`), 0), len(list)
		if set < 0 || !strings.HasPrefix(list, entryKey) {
			return object
		}
		if following := find(list, setKey, len(`,"fieldsType":"`), set+len(setKey)); following >= 0 {
			next = strings.LastIndexByte(list[:following], '{')
		}
		if !strings.HasSuffix(strings.TrimSuffix(list[:next], ","), `,"subresource":"status"}`) {
			out = append(append(out, list[:set]...), "},"...)
		}
		list = list[next:]
	}
	r.scratch = append(bytes.TrimSuffix(out, []byte(",")), object[end:]...)
	return jsonx.View(r.scratch)
}
