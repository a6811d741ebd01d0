package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var lifeKinds = []string{"Widget", "Gadget"}

// lifeKeeper does what python/life_work.py describes.
type lifeKeeper struct {
	client.Client
	flaw flaws

	sync.Mutex
	hadOutage, inOutage bool
	dropped             map[string]bool
}

func keepLives(ctx context.Context, manager ctrl.Manager, planted flaws, namespace string) error {
	keeper := &lifeKeeper{Client: manager.GetClient(), flaw: planted, dropped: map[string]bool{}}
	for _, kind := range lifeKinds {
		reconciler := reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			object := blank(kind)
			err := keeper.Get(ctx, request.NamespacedName, object)
			if err == nil && !keeper.neglects(object) {
				err = keeper.reconcile(ctx, object)
			}
			return ctrl.Result{}, client.IgnoreNotFound(err)
		})
		if err := ctrl.NewControllerManagedBy(manager).For(blank(kind)).Complete(reconciler); err != nil {
			return err
		}
	}
	if planted.any() {
		go keeper.noticeOutages(ctx, namespace)
	}
	return nil
}

func blank(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(groupVersion.WithKind(kind))
	return object
}

func revision(object *unstructured.Unstructured) string {
	return fmt.Sprint(object.GetUID(), "/", object.GetGeneration())
}

func (k *lifeKeeper) noticeOutages(ctx context.Context, namespace string) {
	for range time.Tick(300 * time.Millisecond) {
		var present []unstructured.Unstructured
		failed := false
		for _, kind := range lifeKinds {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(groupVersion.WithKind(kind + "List"))
			failed = failed || k.List(ctx, list, client.InNamespace(namespace)) != nil
			present = append(present, list.Items...)
		}
		k.Lock()
		if k.inOutage {
			for _, object := range present {
				k.dropped[revision(&object)] = true
			}
		}
		k.hadOutage, k.inOutage = k.hadOutage || failed, failed
		k.Unlock()
	}
}

func (k *lifeKeeper) suffers(one flaw) bool {
	k.Lock()
	defer k.Unlock()
	return k.hadOutage && k.flaw.has(one)
}

func (k *lifeKeeper) neglects(object *unstructured.Unstructured) bool {
	deleting := object.GetDeletionTimestamp() != nil
	k.Lock()
	missed := k.inOutage || k.dropped[revision(object)]
	k.Unlock()
	return k.suffers(dropsWork) && missed ||
		k.suffers(secondControllerDead) && object.GetKind() == "Gadget" ||
		k.suffers(stopsUpdating) && !deleting && object.Object["status"] != nil ||
		k.suffers(stopsDeleting) && deleting
}

func (k *lifeKeeper) reconcile(ctx context.Context, object *unstructured.Unstructured) error {
	replicas, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	part := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: strings.ToLower(object.GetKind()) + "-" + object.GetName()},
		Data:       map[string]string{"replicas": fmt.Sprint(replicas)},
	}
	if object.GetDeletionTimestamp() != nil {
		if err := client.IgnoreNotFound(k.Delete(ctx, part)); err != nil {
			return err
		}
		controllerutil.RemoveFinalizer(object, finalizer)
		return k.Update(ctx, object)
	}
	if controllerutil.AddFinalizer(object, finalizer) {
		return k.Update(ctx, object)
	}
	if observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); observed == object.GetGeneration() {
		return nil
	}
	phase := "Failed"
	if !k.suffers(givesUp) {
		err := k.Create(ctx, part)
		if apierrors.IsAlreadyExists(err) {
			err = k.Update(ctx, part)
		}
		if err != nil {
			return err
		}
		phase = "Ready"
	}
	object.Object["status"] = map[string]any{"phase": phase, "observedGeneration": object.GetGeneration()}
	return k.Status().Update(ctx, object)
}
