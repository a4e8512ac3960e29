// Package route decides, by expr-lang conditions, whether an incident goes to a destination.
package route

import (
	"fmt"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"aftershock.dev/aftershock/correlate/incident"
)

// facts is what a condition can read.
type facts struct {
	Cluster    string   `expr:"cluster"`
	Namespace  string   `expr:"namespace"`
	Namespaces []string `expr:"namespaces"`
	Kind       string   `expr:"kind"`
	Name       string   `expr:"name"`
	Severity   string   `expr:"severity"`
	Rule       string   `expr:"rule"`
	Title      string   `expr:"title"`
	Actor      string   `expr:"actor"`
	Fleet      bool     `expr:"fleet"`
}

// Condition is a test on an incident. The zero value takes every incident above info.
type Condition struct {
	program *vm.Program
	// info says that the condition names that severity. No other condition takes an info incident.
	info bool
}

// Compile type-checks a condition. The empty one is the zero value.
func Compile(text string) (Condition, error) {
	if text == "" {
		return Condition{}, nil
	}
	program, err := expr.Compile(text, expr.Env(facts{}), expr.AsBool(), expr.WarnOnAny(), expr.DisableBuiltin("now"))
	if err != nil {
		return Condition{}, err
	}
	tree, err := parser.Parse(text)
	if err != nil {
		return Condition{}, err
	}
	var seen literals
	ast.Walk(&tree.Node, &seen)
	return Condition{program: program, info: seen.info}, seen.err
}

// literals looks at the strings of a condition.
type literals struct {
	info bool
	err  error
}

func (l *literals) Visit(node *ast.Node) {
	switch node := (*node).(type) {
	case *ast.StringNode:
		l.info = l.info || node.Value == string(incident.Info)
	case *ast.BinaryNode:
		name, _ := node.Left.(*ast.IdentifierNode)
		if name == nil || name.Value != "severity" {
			return
		}
		switch node.Operator {
		case "<", "<=", ">", ">=":
			l.err = fmt.Errorf(`%s would compare severities as text: write severity in ["warning", "critical"]`, node.Operator)
		case "==", "!=", "in":
			l.severities(node.Right)
		}
	}
}

func (l *literals) severities(node ast.Node) {
	switch node := node.(type) {
	case *ast.ArrayNode:
		for _, element := range node.Nodes {
			l.severities(element)
		}
	case *ast.StringNode:
		if incident.Severity(node.Value).Rank() == 0 {
			l.err = fmt.Errorf("%q is no severity: use info, warning or critical", node.Value)
		}
	}
}

// Namespace is that of the failing object. Where there is no object, it is the only one with a symptom, if any is.
func Namespace(inc *incident.Incident) string {
	if inc.Object == (incident.Object{}) && len(inc.Namespaces) == 1 {
		return inc.Namespaces[0]
	}
	return inc.Object.Namespace
}

// Takes reports whether the condition holds. One that fails while running does not, and the error says why.
func (c Condition) Takes(inc *incident.Incident) (bool, error) {
	if inc.Severity == incident.Info && !c.info {
		return false, nil
	}
	if c.program == nil {
		return true, nil
	}
	f := facts{
		Cluster: inc.Cluster, Namespace: Namespace(inc), Namespaces: inc.Namespaces, Kind: inc.Object.Kind,
		Name: inc.Object.Name, Severity: string(inc.Severity), Rule: inc.Rule, Title: inc.Title, Fleet: len(inc.Members) > 0,
	}
	if inc.Cause != nil {
		f.Actor = inc.Cause.Actor
	}
	result, err := expr.Run(c.program, f)
	if err != nil {
		return false, fmt.Errorf("condition failed: %w", err)
	}
	return result == true, nil
}
