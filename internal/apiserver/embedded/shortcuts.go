package embedded

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
)

// shortcuts spare piloop's kinds some work that a cluster would do for them.
type shortcuts struct{ *admission.Handler }

func (shortcuts) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	object, isObject := request.GetObject().(client.Object)
	if !isObject || request.GetResource().Group != v1alpha1.GroupVersion.Group {
		return nil
	}
	// Only piloop writes a status, and the record of that would be as large as the rest of the object.
	object.SetManagedFields(slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" }))
	if request.GetOperation() != admission.Create {
		return nil
	}
	switch request.GetResource().Resource {
	case "sessions": // The controller would add these, while the first Turn waits.
		for _, name := range v1alpha1.SessionFinalizers() {
			controllerutil.AddFinalizer(object, name)
		}
		fallthrough
	case "turns": // One that has no such record gets none until it is applied, and is a tenth quicker to write.
		if !applied(object) {
			object.SetManagedFields(nil)
		}
	}
	return nil
}

// applied reports whether a new object comes from an apply, on the client's side or the server's.
func applied(object client.Object) bool {
	return object.GetAnnotations()[corev1.LastAppliedConfigAnnotation] != "" ||
		slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Operation == metav1.ManagedFieldsOperationApply
		})
}
