package decode

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/frame"
	"aftershock.dev/aftershock/ingest/internal/jsonx"
)

// row reads a CSV row as the object that it was exported from.
func (d *decoder) row(text string, b *frame.Batch, from origin) {
	cells, err := frame.Cells(text, b.Comma)
	if err != nil {
		d.broken(frame.ErrQuote, "")
		return
	}
	var members jsonx.Object
	for i, cell := range cells[:min(len(cells), len(b.Columns))] {
		if cell = strings.TrimSpace(cell); cell != "" {
			members = append(members, jsonx.Member{Name: b.Columns[i], Raw: cellValue(b.Columns[i], cell)})
		}
	}
	d.object(nest(members, 0), from)
}

// cellValue encodes a cell. CSV has no types, so a part of an object is given the one that it looks like.
func cellValue(column, cell string) string {
	if strings.Contains(column, ".") && !strings.Contains(column, "abels.") && !strings.Contains(column, "nnotations.") &&
		!strings.HasSuffix(column, "ame") && cell[0] != '"' && new(jsonx.Checker).Check(cell) == nil {
		return cell
	}
	return quote(cell)
}

func quote(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s) // Its one error is invalid UTF-8, which it replaces.
	return jsonx.View(quoted)
}

// nest gathers columns such as protoPayload.methodName into objects.
func nest(flat jsonx.Object, depth int) jsonx.Object {
	slices.SortStableFunc(flat, func(a, b jsonx.Member) int { return cmp.Compare(a.Name, b.Name) })
	var nested jsonx.Object
	for len(flat) > 0 {
		head, _, dotted := strings.Cut(flat[0].Name, ".")
		if !dotted || depth > maxWrappers {
			nested, flat = append(nested, flat[0]), flat[1:]
			continue
		}
		var inner jsonx.Object
		for ; len(flat) > 0 && strings.HasPrefix(flat[0].Name, head+"."); flat = flat[1:] {
			inner = append(inner, jsonx.Member{Name: strings.Trim(flat[0].Name[len(head)+1:], `"`), Raw: flat[0].Raw})
		}
		// The keys of these maps have dots of their own.
		if !slices.Contains([]string{"labels", "annotations", "matchLabels", "nodeSelector", "extra", "data"}, head) {
			inner = nest(inner, depth+1)
		}
		nested = append(nested, jsonx.Member{Name: head, Raw: inner.String()})
	}
	return nested
}

// insightsRow reads a row of CloudWatch Logs Insights, which is a list of fields and values.
func insightsRow(row gjson.Result) jsonx.Object {
	var members jsonx.Object
	for cell := range jsonx.Items(row) {
		if value := cell.Get("value"); value.Exists() {
			members = append(members, jsonx.Member{Name: cell.Get("field").Str, Raw: value.Raw})
		}
	}
	return members
}

// tables reads the result of an Azure Log Analytics query.
func (d *decoder) tables(tables gjson.Result, from origin) {
	from.depth++
	for table := range jsonx.Items(tables) {
		columns := table.Get("columns.#.name").Array()
		for row := range jsonx.Items(table.Get("rows")) {
			var members jsonx.Object
			for cell := range jsonx.Items(row) {
				if len(members) < len(columns) {
					members = append(members, jsonx.Member{Name: columns[len(members)].Str, Raw: cell.Raw})
				}
			}
			if from.depth <= maxWrappers {
				d.object(members, from)
			}
		}
	}
}

// otlpValue turns a value of OTLP's JSON into plain JSON: a collector that parsed a record keeps it as a map.
func otlpValue(v gjson.Result) gjson.Result {
	return gjson.Parse(plainJSON(v, 0))
}

func plainJSON(v gjson.Result, depth int) string {
	for kind, value := range jsonx.Members(v) {
		switch {
		case depth > 4*maxWrappers:
		case kind == "intValue":
			return gjson.Result{Type: gjson.Number, Num: value.Float()}.String()
		case kind == "kvlistValue":
			var members jsonx.Object
			for pair := range jsonx.Items(value.Get("values")) {
				members = append(members, jsonx.Member{Name: pair.Get("key").Str, Raw: plainJSON(pair.Get("value"), depth+1)})
			}
			return members.String()
		case kind == "arrayValue":
			var items []string
			for item := range jsonx.Items(value.Get("values")) {
				items = append(items, plainJSON(item, depth+1))
			}
			return "[" + strings.Join(items, ",") + "]"
		default:
			return value.Raw
		}
	}
	return "null"
}
