package main

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3gen"

	"gaiad/client"
	"gaiad/daemon"
)

// schemas turns Go wire types into schemas. openapi3gen gives their shape; their comments give the
// descriptions, and their constants the enums.
type schemas struct {
	named    openapi3.Schemas
	types    map[string]reflect.Type // behind each name
	comments map[string]string       // by "client.Type" and "client.Type.Field"
	enums    map[string][]any
}

func newSchemas() (*schemas, error) {
	s := &schemas{named: openapi3.Schemas{}, types: map[string]reflect.Type{}, comments: map[string]string{}, enums: map[string][]any{}}
	var paths []string
	for _, folder := range []string{".", "openapi", "../client", "internal/firstrun", "../lemonade/setup", "../lemonade/setup/gpumemory"} {
		found, _ := filepath.Glob(folder + "/*.go")
		paths = append(paths, found...)
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				s.learn(file.Name.Name+".", group)
			}
		}
	}
	return s, nil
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
	t := reflect.TypeOf(shape)
	return s.refer(t, s.generate(t))
}

func (s *schemas) generate(t reflect.Type) *openapi3.Schema {
	ref, err := openapi3gen.NewGenerator(openapi3gen.SchemaCustomizer(s.customize)).GenerateSchemaRef(t)
	if err != nil {
		panic(err) // a wire type that refers to itself
	}
	return ref.Value
}

// ownJSON are the types that do not have the JSON of their kind.
var ownJSON = map[reflect.Type]func() *openapi3.Schema{
	reflect.TypeFor[time.Time]():        openapi3.NewDateTimeSchema,
	reflect.TypeFor[json.RawMessage]():  func() *openapi3.Schema { return openapi3.NewSchema().WithNullable() },
	reflect.TypeFor[daemon.LooseText](): openapi3.NewStringSchema,
	reflect.TypeFor[client.Limit]():     func() *openapi3.Schema { return openapi3.NewFloat64Schema().WithNullable() },
	reflect.TypeFor[uint64]():           openapi3.NewInt64Schema,
}

// customize is called for each type once its parts are done.
func (s *schemas) customize(_ string, t reflect.Type, _ reflect.StructTag, schema *openapi3.Schema) error {
	schema.Nullable = false // a pointer is only null in a field that is always sent
	switch {
	case ownJSON[t] != nil:
		*schema = *ownJSON[t]()
	case t.Kind() == reflect.String:
		schema.Enum = s.enums[t.String()]
	case t.Kind() == reflect.Slice:
		schema.Items = s.refer(t.Elem(), schema.Items.Value)
	case t.Kind() == reflect.Map:
		schema.AdditionalProperties.Schema = s.refer(t.Elem(), schema.AdditionalProperties.Schema.Value)
	case t.Kind() == reflect.Struct:
		schema.Type = &openapi3.Types{"object"}
		s.describeFields(schema, t, schema.Properties)
		if comment := s.comments[t.String()]; comment != "" {
			schema.Description = capitalised(comment)
		}
		if refine := refinements[t]; refine != nil {
			refine(schema)
		}
	}
	return nil
}

// refer makes a named struct a component.
func (s *schemas) refer(t reflect.Type, schema *openapi3.Schema) *openapi3.SchemaRef {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.Name() == "" || ownJSON[t] != nil {
		return schema.NewRef()
	}
	name := capitalised(t.Name())
	if known := s.types[name]; known != nil && known != t {
		panic(known.String() + " and " + t.String() + " would have one name")
	}
	s.types[name], s.named[name] = t, schema.NewRef()
	return &openapi3.SchemaRef{Ref: "#/components/schemas/" + name}
}

func (s *schemas) describeFields(schema *openapi3.Schema, t reflect.Type, generated openapi3.Schemas) {
	for field := range t.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && field.Type.Kind() == reflect.Pointer: // its fields come together, or not at all
			s.describeFields(openapi3.NewSchema(), field.Type.Elem(), generated)
		case field.Anonymous:
			s.describeFields(schema, field.Type, generated)
		}
		if name == "" || name == "-" || generated[name].Value == nil {
			continue
		}
		property, always := s.refer(field.Type, generated[name].Value), option == ""
		comment, nullable := s.comments[t.String()+"."+field.Name], always && field.Type.Kind() == reflect.Pointer
		if property.Ref != "" && (nullable || comment != "") { // nothing may stand beside a $ref
			property = (&openapi3.Schema{Type: &openapi3.Types{"object"}, AllOf: openapi3.SchemaRefs{property}}).NewRef()
		}
		if property.Ref == "" {
			property.Value.Description, property.Value.Nullable = comment, property.Value.Nullable || nullable
		}
		generated[name] = property
		if always {
			schema.Required = append(schema.Required, name)
		}
	}
}

func arrayOf(items *openapi3.SchemaRef) *openapi3.SchemaRef {
	schema := openapi3.NewArraySchema()
	schema.Items = items
	return schema.NewRef()
}

func capitalised(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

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
	reflect.TypeFor[daemon.ChunkQuery](): func(schema *openapi3.Schema) {
		schema.WithProperty("k", openapi3.NewIntegerSchema().WithMin(1).WithMax(50).WithDefault(4))
	},
	reflect.TypeFor[slotRequest](): func(schema *openapi3.Schema) {
		timeout := schema.Properties["timeout"].Value.WithNullable()
		timeout.Description = "the longest wait; null for no limit. If absent, 300, or no limit with stream"
	},
}
