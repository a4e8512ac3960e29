package rules

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/expr-lang/expr/ast"
)

// guard is false for a signal only if its condition is. Nearly all signals meet nearly no condition, and a guard
// turns them away without running the expression. Nil lets everything through.
type guard func(signal *Signal) bool

// guardOf covers comparisons of a field with literals, and what && and || make of them.
func guardOf(node ast.Node) guard {
	switch node := node.(type) {
	case *ast.UnaryNode:
		if offset, kind := fieldOf(node.Node); kind == reflect.Bool && (node.Operator == "!" || node.Operator == "not") {
			return func(s *Signal) bool { return !fieldAt[bool](s, offset) }
		}
	case *ast.BinaryNode:
		return binaryGuard(node)
	default:
		if offset, kind := fieldOf(node); kind == reflect.Bool {
			return func(s *Signal) bool { return fieldAt[bool](s, offset) }
		}
	}
	return nil
}

func binaryGuard(node *ast.BinaryNode) guard {
	switch node.Operator {
	case "&&", "and":
		left, right := guardOf(node.Left), guardOf(node.Right)
		if left == nil {
			return right
		} else if right == nil {
			return left
		}
		return func(s *Signal) bool { return left(s) && right(s) }
	case "||", "or":
		if left, right := guardOf(node.Left), guardOf(node.Right); left != nil && right != nil {
			return func(s *Signal) bool { return left(s) || right(s) }
		}
		return nil
	}
	switch offset, kind := fieldOf(node.Left); kind {
	case reflect.String:
		if texts, wanted := literals(node.Right), node.Operator != "!="; texts != nil && slices.Contains([]string{"==", "!=", "in"}, node.Operator) {
			return func(s *Signal) bool { return slices.Contains(texts, fieldAt[string](s, offset)) == wanted }
		}
	case reflect.Int:
		if least, ok := lowerBound(node); ok {
			return func(s *Signal) bool { return fieldAt[int](s, offset) >= least }
		}
	}
	return nil
}

// lowerBound gives a number below which a comparison with integer literals is false.
func lowerBound(node *ast.BinaryNode) (least int, ok bool) {
	var numbers []int
	for _, item := range items(node.Right) {
		number, ok := item.(*ast.IntegerNode)
		if !ok {
			return 0, false
		}
		numbers = append(numbers, number.Value)
	}
	if len(numbers) == 0 || !slices.Contains([]string{"==", ">=", ">", "in"}, node.Operator) {
		return 0, false
	}
	return slices.Min(numbers), true
}

// fieldOf finds the field of Signal that a node reads. The kind is invalid if it is anything else.
func fieldOf(node ast.Node) (offset uintptr, kind reflect.Kind) {
	var names []string
	if member, ok := node.(*ast.MemberNode); ok {
		property, ok := member.Property.(*ast.StringNode)
		if !ok {
			return 0, reflect.Invalid
		}
		node, names = member.Node, []string{property.Value}
	}
	root, ok := node.(*ast.IdentifierNode)
	if !ok {
		return 0, reflect.Invalid
	}
	holder := reflect.TypeFor[Signal]()
	for _, name := range slices.Insert(names, 0, root.Value) {
		if holder.Kind() != reflect.Struct {
			return 0, reflect.Invalid
		}
		fields := slices.Collect(holder.Fields())
		i := slices.IndexFunc(fields, func(field reflect.StructField) bool { return field.Tag.Get("expr") == name })
		if i < 0 {
			return 0, reflect.Invalid
		}
		offset, holder = offset+fields[i].Offset, fields[i].Type
	}
	return offset, holder.Kind()
}

// fieldAt reads a field that fieldOf found to be of T's kind. Reflection would cost more than all the rest of a guard.
func fieldAt[T bool | string | int](signal *Signal, offset uintptr) T {
	return *(*T)(unsafe.Add(unsafe.Pointer(signal), offset))
}

// allowed lists values of a field outside which a condition is surely false. Nil means that it cannot tell.
func allowed(node ast.Node, field string) []string {
	binary, ok := node.(*ast.BinaryNode)
	if !ok {
		return nil
	}
	switch binary.Operator {
	case "&&", "and":
		if left := allowed(binary.Left, field); left != nil {
			return left
		}
		return allowed(binary.Right, field)
	case "||", "or":
		left, right := allowed(binary.Left, field), allowed(binary.Right, field)
		if left == nil || right == nil {
			return nil
		}
		return slices.Compact(slices.Sorted(slices.Values(append(left, right...))))
	case "==", "in":
		if name, ok := binary.Left.(*ast.IdentifierNode); ok && name.Value == field {
			return literals(binary.Right)
		}
	}
	return nil
}

// literals gives the values of a string or of a list of strings, and nil for anything else.
func literals(node ast.Node) []string {
	var values []string
	for _, item := range items(node) {
		text, ok := item.(*ast.StringNode)
		if !ok {
			return nil
		}
		values = append(values, text.Value)
	}
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func items(node ast.Node) []ast.Node {
	if list, ok := node.(*ast.ArrayNode); ok {
		return list.Nodes
	}
	return []ast.Node{node}
}
