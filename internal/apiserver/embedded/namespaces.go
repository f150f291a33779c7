package embedded

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"github.com/piloop/piloop/api/v1alpha1"
)

var ownNamespaces = []string{metav1.NamespaceDefault, v1alpha1.SystemNamespace}

// ledgers go with their namespace, since no user has made them.
var ledgers = v1alpha1.GroupVersion.WithResource("ledgers")

// guardNamespaces keeps objects out of namespaces that do not exist, and refuses to delete a namespace
// that still has objects, because no controller here would remove them.
func guardNamespaces(config *server.RecommendedConfig) error {
	exists, err := lifecycle.NewLifecycle(sets.New(ownNamespaces...))
	if err != nil {
		return err
	}
	client := kubernetes.NewForConfigOrDie(config.LoopbackClientConfig)
	config.SharedInformerFactory = informers.NewSharedInformerFactory(client, 0)
	exists.SetExternalKubeClientSet(client)
	exists.SetExternalKubeInformerFactory(config.SharedInformerFactory)

	empty := emptyNamespace{admission.NewHandler(admission.Delete), metadata.NewForConfigOrDie(config.LoopbackClientConfig)}
	config.AdmissionControl = admission.NewChainHandler(exists, empty)
	return nil
}

// namespaceContents lists the resources that keep a namespace from being deleted.
func namespaceContents() []schema.GroupVersionResource {
	var resources []schema.GroupVersionResource
	for _, kind := range v1alpha1.Kinds {
		if kind.Namespaced && kind.Resource() != ledgers {
			resources = append(resources, kind.Resource())
		}
	}
	return append(resources, corev1.SchemeGroupVersion.WithResource("secrets"), corev1.SchemeGroupVersion.WithResource("configmaps"))
}

// emptyNamespace admits the deletion of a namespace only if the namespace is empty.
type emptyNamespace struct {
	*admission.Handler
	client metadata.Interface
}

func (e emptyNamespace) Validate(ctx context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	if request.GetResource().GroupResource() != corev1.Resource("namespaces") {
		return nil
	}
	name := request.GetName()
	if name == "" {
		return admission.NewForbidden(request, errors.New("delete namespaces one by one"))
	}
	for _, resource := range namespaceContents() {
		list, err := e.client.Resource(resource).Namespace(name).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		if len(list.Items) > 0 {
			cause := fmt.Errorf("it still holds %s; delete them first: kubectl delete %[1]s --all -n %s", resource.Resource, name)
			return admission.NewForbidden(request, cause)
		}
	}
	if request.IsDryRun() {
		return nil
	}
	return e.client.Resource(ledgers).Namespace(name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}
