package embedded

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
)

// coreKind is a kind of the core API group. Their real implementations live in k8s.io/kubernetes,
// which cannot be a dependency, so these check only metadata.
type coreKind struct {
	name         string
	shortNames   []string
	object, list runtime.Object
}

// eventSeconds is how long an Event is kept, here as in a cluster.
const eventSeconds = 3600

var coreKinds = []coreKind{
	{name: "Namespace", shortNames: []string{"ns"}, object: &corev1.Namespace{}, list: &corev1.NamespaceList{}},
	{name: "ConfigMap", shortNames: []string{"cm"}, object: &corev1.ConfigMap{}, list: &corev1.ConfigMapList{}},
	{name: "Secret", object: &corev1.Secret{}, list: &corev1.SecretList{}},
	{name: "Event", shortNames: []string{"ev"}, object: &corev1.Event{}, list: &corev1.EventList{}},
}

func (k coreKind) singular() string { return strings.ToLower(k.name) }
func (k coreKind) plural() string   { return k.singular() + "s" }
func (k coreKind) namespaced() bool { return k.name != "Namespace" }

func installCore(api *server.GenericAPIServer, etcd options.EtcdOptions) error {
	scheme, err := coreScheme()
	if err != nil {
		return err
	}
	codecs := serializer.NewCodecFactory(scheme)
	etcd.StorageConfig.Codec = codecs.LegacyCodec(corev1.SchemeGroupVersion)
	storeOptions := &generic.StoreOptions{
		RESTOptions: etcd.CreateRESTOptionsGetter(&options.SimpleStorageFactory{StorageConfig: etcd.StorageConfig}, nil),
		AttrFunc:    selectable,
	}

	stores := map[string]rest.Storage{}
	for _, kind := range coreKinds {
		rules := coreRules{ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator, kind: kind}
		store := &registry.Store{
			NewFunc: kind.object.DeepCopyObject, NewListFunc: kind.list.DeepCopyObject,
			DefaultQualifiedResource: corev1.Resource(kind.plural()), SingularQualifiedResource: corev1.Resource(kind.singular()),
			CreateStrategy: rules, UpdateStrategy: rules, DeleteStrategy: rules,
			TableConvertor: rest.NewDefaultTableConvertor(corev1.Resource(kind.plural())),
			PredicateFunc: func(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
				return storage.SelectionPredicate{Label: label, Field: field, GetAttrs: selectable}
			},
		}
		if kind.name == "Event" {
			store.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return eventSeconds, nil }
		}
		if err := store.CompleteWithOptions(storeOptions); err != nil {
			return err
		}
		stores[kind.plural()] = coreStore{store, kind}
	}

	group := server.NewDefaultAPIGroupInfo(corev1.GroupName, scheme, runtime.NewParameterCodec(scheme), codecs)
	group.PrioritizedVersions = []schema.GroupVersion{corev1.SchemeGroupVersion}
	group.VersionedResourcesStorageMap[corev1.SchemeGroupVersion.Version] = stores
	return api.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, &group)
}

func coreScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	for _, kind := range coreKinds {
		scheme.AddKnownTypes(corev1.SchemeGroupVersion, kind.object, kind.list)
		// The handlers convert to an internal version, for which the same types serve.
		scheme.AddKnownTypes(schema.GroupVersion{Version: runtime.APIVersionInternal}, kind.object, kind.list)

		err := scheme.AddFieldLabelConversionFunc(corev1.SchemeGroupVersion.WithKind(kind.name), kind.checkFieldSelector)
		if err != nil {
			return nil, err
		}
	}
	return scheme, nil
}

func (k coreKind) checkFieldSelector(name, value string) (string, string, error) {
	_, known, _ := selectable(k.object) // It cannot fail.
	if !known.Has(name) {
		return "", "", fmt.Errorf("field label not supported: %s", name)
	}
	return name, value, nil
}

// selectable returns the labels and the fields by which a list can select the object.
func selectable(object runtime.Object) (labels.Set, fields.Set, error) {
	metadata := object.(metav1.Object)
	set := fields.Set{"metadata.name": metadata.GetName(), "metadata.namespace": metadata.GetNamespace()}
	if event, ok := object.(*corev1.Event); ok { // kubectl describe and kubectl events select by these.
		subject := event.InvolvedObject
		set["involvedObject.apiVersion"] = subject.APIVersion
		set["involvedObject.kind"] = subject.Kind
		set["involvedObject.namespace"] = subject.Namespace
		set["involvedObject.name"] = subject.Name
		set["involvedObject.uid"] = string(subject.UID)
	}
	return metadata.GetLabels(), set, nil
}

type coreStore struct {
	*registry.Store
	kind coreKind
}

func (s coreStore) ShortNames() []string { return s.kind.shortNames }

// coreRules say how objects of a core kind are created and updated.
type coreRules struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind coreKind
}

func (r coreRules) NamespaceScoped() bool                                          { return r.kind.namespaced() }
func (coreRules) AllowCreateOnUpdate(context.Context) bool                         { return false }
func (coreRules) AllowUnconditionalUpdate(context.Context) bool                    { return true }
func (coreRules) Canonicalize(runtime.Object)                                      {}
func (coreRules) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (coreRules) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

func (coreRules) PrepareForCreate(_ context.Context, object runtime.Object) {
	switch object := object.(type) {
	case *corev1.Namespace:
		object.Status.Phase = corev1.NamespaceActive
	case *corev1.Secret:
		if object.Type == "" {
			object.Type = corev1.SecretTypeOpaque
		}
		if object.Data == nil {
			object.Data = map[string][]byte{}
		}
		for key, text := range object.StringData {
			object.Data[key] = []byte(text)
		}
		object.StringData = nil
	}
}

func (r coreRules) PrepareForUpdate(ctx context.Context, object, _ runtime.Object) {
	r.PrepareForCreate(ctx, object)
}

func (r coreRules) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	validName := validation.NameIsDNSSubdomain
	if !r.kind.namespaced() {
		validName = validation.ValidateNamespaceName
	}
	return validation.ValidateObjectMetaAccessor(object.(metav1.Object), r.kind.namespaced(), validName, field.NewPath("metadata"))
}

func (r coreRules) ValidateUpdate(ctx context.Context, object, _ runtime.Object) field.ErrorList {
	return r.Validate(ctx, object)
}
