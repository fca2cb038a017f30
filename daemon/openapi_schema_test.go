package daemon

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/client"
	"gaiad/internal/testkit"
)

// schemas turns Go wire types into schemas: their JSON tags give the shape, their comments the
// descriptions, and their constants the enums.
type schemas struct {
	named    openapi3.Schemas
	types    map[string]reflect.Type // behind each name
	comments map[string]string       // by "client.Type" and "client.Type.Field"
	enums    map[string][]any
}

func newSchemas(t *testing.T) *schemas {
	s := &schemas{named: openapi3.Schemas{}, types: map[string]reflect.Type{}, comments: map[string]string{}, enums: map[string][]any{}}
	ours, _ := filepath.Glob("*.go")
	clients, _ := filepath.Glob("../client/*.go")
	for _, path := range append(ours, clients...) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		testkit.Check(t, err)
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				s.learn(file.Name.Name+".", group)
			}
		}
	}
	return s
}

func (s *schemas) learn(prefix string, group *ast.GenDecl) {
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			if kind, typed := spec.Type.(*ast.Ident); typed && group.Tok == token.CONST {
				if text, ok := spec.Values[0].(*ast.BasicLit); ok && text.Kind == token.STRING {
					s.enums[prefix+kind.Name] = append(s.enums[prefix+kind.Name], strings.Trim(text.Value, `"`))
				}
			}
		case *ast.TypeSpec:
			name := prefix + spec.Name.Name
			if !group.Lparen.IsValid() {
				s.comments[name] = oneLine(group.Doc.Text())
			}
			if record, ok := spec.Type.(*ast.StructType); ok {
				s.learnFields(name, record)
			}
		}
	}
}

func (s *schemas) learnFields(name string, record *ast.StructType) {
	for _, field := range record.Fields.List {
		for _, fieldName := range field.Names {
			s.comments[name+"."+fieldName.Name] = oneLine(field.Doc.Text() + field.Comment.Text())
		}
	}
}

func oneLine(comment string) string { return strings.Join(strings.Fields(comment), " ") }

// anyOf stands for one of several shapes, and listOf for a stream of events or lines.
type (
	anyOf  []any
	listOf struct{ item any }
)

// of takes a value of a wire type, an anyOf, a listOf or a ready schema.
func (s *schemas) of(shape any) *openapi3.SchemaRef {
	switch shape := shape.(type) {
	case *openapi3.Schema:
		return shape.NewRef()
	case listOf:
		return arrayOf(s.of(shape.item))
	case anyOf:
		schema := openapi3.NewSchema()
		for _, choice := range shape {
			schema.AnyOf = append(schema.AnyOf, s.of(choice))
		}
		return schema.NewRef()
	}
	return s.ofType(reflect.TypeOf(shape))
}

func arrayOf(items *openapi3.SchemaRef) *openapi3.SchemaRef {
	schema := openapi3.NewArraySchema()
	schema.Items = items
	return schema.NewRef()
}

func (s *schemas) ofType(t reflect.Type) *openapi3.SchemaRef {
	switch t {
	case reflect.TypeFor[time.Time]():
		return openapi3.NewDateTimeSchema().NewRef()
	case reflect.TypeFor[json.RawMessage]():
		return openapi3.NewSchema().WithNullable().NewRef()
	case reflect.TypeFor[looseText]():
		return openapi3.NewStringSchema().NewRef()
	case reflect.TypeFor[client.Limit]():
		return openapi3.NewFloat64Schema().WithNullable().NewRef()
	}
	switch t.Kind() {
	case reflect.Bool:
		return openapi3.NewBoolSchema().NewRef()
	case reflect.String:
		return openapi3.NewStringSchema().WithEnum(s.enums[t.String()]...).NewRef()
	case reflect.Int:
		return openapi3.NewIntegerSchema().NewRef()
	case reflect.Int64, reflect.Uint64:
		return openapi3.NewInt64Schema().NewRef()
	case reflect.Float64:
		return openapi3.NewFloat64Schema().NewRef()
	case reflect.Pointer:
		return s.ofType(t.Elem())
	case reflect.Slice:
		return arrayOf(s.ofType(t.Elem()))
	case reflect.Map:
		schema := openapi3.NewObjectSchema()
		schema.AdditionalProperties.Schema = s.ofType(t.Elem())
		return schema.NewRef()
	case reflect.Struct:
		return s.component(t)
	}
	panic("no schema for " + t.String())
}

func (s *schemas) component(t reflect.Type) *openapi3.SchemaRef {
	if t.Name() == "" {
		return s.object(t).NewRef()
	}
	name := capitalised(t.Name())
	if known := s.types[name]; known == nil {
		s.types[name], s.named[name] = t, s.object(t).NewRef()
	} else if known != t {
		panic(known.String() + " and " + t.String() + " would have one name")
	}
	return &openapi3.SchemaRef{Ref: "#/components/schemas/" + name}
}

func capitalised(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

func (s *schemas) object(t reflect.Type) *openapi3.Schema {
	schema := openapi3.NewObjectSchema()
	s.addFields(schema, t)
	if comment := s.comments[t.String()]; comment != "" {
		schema.Description = capitalised(comment)
	}
	if refine := refinements[t]; refine != nil {
		refine(schema)
	}
	return schema
}

func (s *schemas) addFields(schema *openapi3.Schema, t reflect.Type) {
	for field := range t.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous {
			s.addFields(schema, field.Type)
		}
		if name == "" || name == "-" {
			continue
		}
		property, always := s.ofType(field.Type), option == ""
		comment, nullable := s.comments[t.String()+"."+field.Name], always && field.Type.Kind() == reflect.Pointer
		if property.Ref != "" && (nullable || comment != "") { // nothing may stand beside a $ref
			property = (&openapi3.Schema{Type: &openapi3.Types{"object"}, AllOf: openapi3.SchemaRefs{property}}).NewRef()
		}
		if property.Ref == "" {
			property.Value.Description, property.Value.Nullable = comment, property.Value.Nullable || nullable
		}
		if schema.Properties[name] = property; always {
			schema.Required = append(schema.Required, name)
		}
	}
}

// refinements say what a Go type cannot.
var refinements = map[reflect.Type]func(*openapi3.Schema){
	reflect.TypeFor[client.CatalogEntry](): func(schema *openapi3.Schema) {
		schema.WithAnyAdditionalProperties()
		schema.Required = slices.Insert(schema.Required[slices.Index(schema.Required, "installed"):], 0, "id") // the rest is up to the hub
	},
	reflect.TypeFor[client.RunEvent](): func(schema *openapi3.Schema) {
		schema.WithAnyAdditionalProperties().Required = []string{"type"}
	},
	reflect.TypeFor[client.Query](): func(schema *openapi3.Schema) { schema.WithAnyAdditionalProperties() },
	reflect.TypeFor[chunkQuery](): func(schema *openapi3.Schema) {
		schema.WithProperty("k", openapi3.NewIntegerSchema().WithMin(1).WithMax(50).WithDefault(4))
	},
	reflect.TypeFor[slotRequest](): func(schema *openapi3.Schema) {
		timeout := schema.Properties["timeout"].Value.WithNullable()
		timeout.Description = "the longest wait; null for no limit. If absent, 300, or no limit with stream"
	},
}
