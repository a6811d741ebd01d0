// Package controller keeps a StatefulSet for each Cache, and publishes its address once it is Ready.
package controller

import (
	"context"
	"fmt"

	v1 "brownout.example/subjects/kubebuilder/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type reconciler struct {
	client.Client
	domain string
}

func Setup(manager ctrl.Manager, domain string) error {
	return ctrl.NewControllerManagedBy(manager).For(&v1.Cache{}).Owns(&appsv1.StatefulSet{}).
		Complete(reconciler{manager.GetClient(), domain})
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var cache v1.Cache
	if err := r.Get(ctx, request.NamespacedName, &cache); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	members := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: cache.Name, Namespace: cache.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, members, func() error {
		if members.CreationTimestamp.IsZero() {
			members.Spec = membersOf(&cache)
		}
		members.Spec.Replicas = &cache.Spec.Replicas
		return ctrl.SetControllerReference(&cache, members, r.Scheme())
	})
	if err != nil || members.Status.ReadyReplicas != cache.Spec.Replicas || cache.Status.Address != "" {
		return ctrl.Result{}, err
	}
	cache.Status.Address = fmt.Sprintf("%s.%s.svc.%s", cache.Name, cache.Namespace, r.domain)
	return ctrl.Result{}, r.Status().Update(ctx, &cache)
}

func membersOf(cache *v1.Cache) appsv1.StatefulSetSpec {
	labels := map[string]string{"cache": cache.Name}
	return appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: cache.Spec.Image}}},
		},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
				},
			},
		}},
	}
}
