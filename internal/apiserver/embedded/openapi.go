package embedded

import (
	"reflect"
	"strings"

	extensionsopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// definitions adds the core kinds, which apply and explain need, to the library's schemas. Their
// generated schemas ship only in k8s.io/kubernetes, so these are derived by reflection.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	r := reflector{ref, extensionsopenapi.GetOpenAPIDefinitions(ref)}
	for _, kind := range coreKinds {
		r.define(reflect.TypeOf(kind.list).Elem())
	}
	return r.definitions
}

type reflector struct {
	ref         common.ReferenceCallback
	definitions map[string]common.OpenAPIDefinition
}

// define returns the name of a struct's definition, having added it if it was missing.
func (r reflector) define(t reflect.Type) string {
	zero := reflect.New(t).Interface()
	name := util.GetCanonicalTypeName(zero)
	if _, defined := r.definitions[name]; defined {
		return name
	}
	var docs map[string]string
	if documented, ok := zero.(interface{ SwaggerDoc() map[string]string }); ok {
		docs = documented.SwaggerDoc()
	}

	var definition common.OpenAPIDefinition
	definition.Schema.Typed("object", "").WithDescription(docs[""])
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inlined := len(field.Index) == 1 || t.Field(field.Index[0]).Name == "TypeMeta"
		if key != "" && inlined {
			definition.Schema.SetProperty(key, *r.schema(field.Type, &definition).WithDescription(docs[key]))
		}
	}
	r.definitions[name] = definition
	return name
}

func (r reflector) schema(t reflect.Type, owner *common.OpenAPIDefinition) *spec.Schema {
	kind := t.Kind()
	switch {
	case t == reflect.TypeFor[[]byte]():
		return spec.StrFmtProperty("byte")
	case kind == reflect.Pointer:
		return r.schema(t.Elem(), owner)
	case kind == reflect.Slice:
		return spec.ArrayProperty(r.schema(t.Elem(), owner))
	case kind == reflect.Map:
		return spec.MapProperty(r.schema(t.Elem(), owner))
	case kind == reflect.Struct:
		name := r.define(t)
		owner.Dependencies = append(owner.Dependencies, name)
		return &spec.Schema{SchemaProps: spec.SchemaProps{Ref: r.ref(name)}}
	default:
		return new(spec.Schema).Typed(common.OpenAPITypeFormat(kind.String()))
	}
}
