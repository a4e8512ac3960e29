package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// Load reads a file over the defaults, and the environment over that. An empty path means no file. An error names
// the file, the line and the cause.
func Load(path string, getenv func(string) string) (Config, error) {
	c := Default()
	if path != "" {
		text, err := read(path)
		if err != nil {
			return c, fmt.Errorf("read the configuration: %w", err)
		}
		if err := c.parse(text); err != nil {
			return c, fmt.Errorf("%s:%w", path, err)
		}
	}
	c.NATS.URL = cmp.Or(strings.TrimSpace(getenv("AFTERSHOCK_NATS_URL")), c.NATS.URL)
	c.Heartbeat.URL = cmp.Or(strings.TrimSpace(getenv("AFTERSHOCK_HEARTBEAT_URL")), c.Heartbeat.URL)
	if err := optional(c.Heartbeat.URL, CheckURL); err != nil {
		return c, fmt.Errorf("AFTERSHOCK_HEARTBEAT_URL %w", err)
	}
	return c, nil
}

// read takes a byte order mark, UTF-16 and Windows line ends.
func read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// parse returns errors that begin with LINE:COLUMN.
func (c *Config) parse(text string) error {
	// The parser would drop whatever follows an empty document, so a second one is looked for here.
	tokens := lexer.Tokenize(text)
	content := slices.DeleteFunc(slices.Clone(tokens), func(t *token.Token) bool { return t.Type == token.CommentType })
	for i, t := range content {
		if t.Type == token.DocumentHeaderType && i > 0 && i < len(content)-1 {
			return fmt.Errorf("%d:%d: the file must hold one YAML document", t.Position.Line, t.Position.Column)
		}
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return placed(err)
	}
	docs := slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.NullType
	})
	if len(docs) == 0 {
		return nil
	}
	if len(docs) > 1 {
		return errorAt(docs[1].Body, "the file must hold one YAML document")
	}
	root := docs[0].Body
	if err := checkShape(root, reflect.TypeFor[Config](), ""); err != nil {
		return err
	}
	if err := yaml.NodeToValue(root, c, yaml.Strict()); err != nil {
		return placed(err)
	}
	err = c.Validate()
	if wrong, ok := errors.AsType[*SettingError](err); ok {
		return errorAt(find(root, wrong.Path), "%s", wrong)
	}
	return err
}

// checkShape finds unknown keys and values of the wrong kind. The decoder would too, but cannot name the
// setting or the keys that are known.
func checkShape(node ast.Node, t reflect.Type, path string) error {
	if node.Type() == ast.NullType || node.Type() == ast.AliasType {
		return nil
	}
	if anchor, ok := node.(*ast.AnchorNode); ok {
		node = anchor.Value
	}
	wrong := func(want string) error { return errorAt(node, "%s: must be %s", cmp.Or(path, "the file"), want) }
	_, scalar := node.(ast.ScalarNode)
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		if _, err := time.ParseDuration(node.GetToken().Value); err != nil || node.Type() != ast.StringType {
			return wrong("a duration, such as 90s or 24h")
		}
	case kind == reflect.Pointer:
		return checkShape(node, t.Elem(), path)
	case kind == reflect.Struct:
		mapping, ok := node.(*ast.MappingNode)
		if !ok {
			return wrong("a mapping")
		}
		return checkKeys(mapping, fields(t), path)
	case kind == reflect.Slice:
		list, ok := node.(*ast.SequenceNode)
		if !ok {
			return wrong("a list")
		}
		for i, item := range list.Values {
			if err := checkShape(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case kind == reflect.Bool && node.Type() != ast.BoolType:
		return wrong("true or false")
	case (kind == reflect.Int || kind == reflect.Int64) && node.Type() != ast.IntegerType:
		return wrong("a whole number")
	case kind == reflect.String && !scalar:
		return wrong("text")
	}
	return nil
}

func checkKeys(mapping *ast.MappingNode, known map[string]reflect.Type, path string) error {
	// A key without a value keeps its default.
	defer func() {
		mapping.Values = slices.DeleteFunc(mapping.Values, func(pair *ast.MappingValueNode) bool { return pair.Value.Type() == ast.NullType })
	}()
	for _, pair := range mapping.Values {
		if pair.Key.IsMergeKey() {
			continue
		}
		key := pair.Key.GetToken().Value
		at := strings.TrimPrefix(path+"."+key, ".")
		t, ok := known[key]
		if !ok {
			return errorAt(pair.Key, "%s: there is no such setting%s", at, suggest(key, known))
		}
		if err := checkShape(pair.Value, t, at); err != nil {
			return err
		}
	}
	return nil
}

// fields gives a struct's keys, with those of its inlined structs.
func fields(t reflect.Type) map[string]reflect.Type {
	known := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case options == "inline":
			maps.Copy(known, fields(field.Type))
		case name != "" && name != "-":
			known[name] = field.Type
		}
	}
	return known
}

func suggest(key string, known map[string]reflect.Type) string {
	names := slices.Sorted(maps.Keys(known))
	distance := func(name string) int { return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(name)) }
	if nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= 2 {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; there are " + strings.Join(names, ", ")
}

// find returns the key or list item at a path, or the nearest one above it that the file has.
func find(node ast.Node, path string) ast.Node {
	found := node
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		switch parent := node.(type) {
		case *ast.MappingNode:
			i := slices.IndexFunc(parent.Values, func(pair *ast.MappingValueNode) bool { return pair.Key.GetToken().Value == part })
			if i < 0 {
				return found
			}
			found, node = parent.Values[i].Key, parent.Values[i].Value
		case *ast.SequenceNode:
			i, err := strconv.Atoi(part)
			if err != nil || i >= len(parent.Values) {
				return found
			}
			found, node = parent.Values[i], parent.Values[i]
		}
	}
	return found
}

func errorAt(node ast.Node, format string, args ...any) error {
	if mapping, ok := node.(*ast.MappingNode); ok && len(mapping.Values) > 0 {
		node = mapping.Values[0].Key
	}
	at := node.GetToken().Position
	return fmt.Errorf("%d:%d: %s", at.Line, at.Column, fmt.Sprintf(format, args...))
}

// placed leaves out the excerpt that the YAML library would print, as it may show a secret.
func placed(err error) error {
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		at := located.GetToken().Position
		return fmt.Errorf("%d:%d: %s", at.Line, at.Column, located.GetMessage())
	}
	return fmt.Errorf(" %w", err)
}
