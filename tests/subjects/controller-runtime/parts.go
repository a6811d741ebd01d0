package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const finalizer = "brownout.example/parts"

// partsKeeper has a whole life to get wrong: it scales up and down, and cleans up after a deletion.
type partsKeeper struct {
	client.Client
	live client.Reader
	flaw flaws
}

func keepParts(manager ctrl.Manager, planted flaws) error {
	seen := predicate.Funcs{DeleteFunc: func(deleted event.DeleteEvent) bool { return !deleted.DeleteStateUnknown }}
	return ctrl.NewControllerManagedBy(manager).
		For(&Widget{}, builder.WithPredicates(seen)).
		Complete(&partsKeeper{Client: manager.GetClient(), live: manager.GetAPIReader(), flaw: planted})
}

func (k *partsKeeper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if workerIsDead.Load() {
		return ctrl.Result{}, nil
	}
	widget := &Widget{}
	err := k.Get(ctx, request.NamespacedName, widget)
	switch {
	case apierrors.IsNotFound(err) && k.flaw.has(needsEvent):
		err = k.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(request.Namespace), partsOf(request.Name))
	case err != nil:
	case widget.DeletionTimestamp != nil:
		err = k.finalize(ctx, widget)
	case !controllerutil.ContainsFinalizer(widget, finalizer) && !k.flaw.has(needsEvent):
		err = k.claim(ctx, widget)
	default:
		err = k.resize(ctx, widget, widget.Spec.Replicas)
	}
	return ctrl.Result{}, client.IgnoreNotFound(err)
}

func partsOf(widget string) client.MatchingLabels { return client.MatchingLabels{"widget": widget} }

func (k *partsKeeper) claim(ctx context.Context, widget *Widget) error {
	if !k.flaw.has(appendsTwice) {
		controllerutil.AddFinalizer(widget, finalizer)
		return k.Update(ctx, widget)
	}
	widget.Finalizers = []string{"brownout.example/first"}
	if err := k.Update(ctx, widget); err != nil {
		return err
	}
	appended := fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/finalizers/-", "value": %q}]`, finalizer)
	for k.Patch(ctx, widget, client.RawPatch(types.JSONPatchType, appended)) != nil && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

func (k *partsKeeper) finalize(ctx context.Context, widget *Widget) error {
	widget.Finalizers = nil
	if k.flaw.has(finalizerFirst) {
		if err := k.Update(ctx, widget); err != nil {
			return err
		}
		return k.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(widget.Namespace), partsOf(widget.Name))
	}
	if err := k.resize(ctx, widget, 0); err != nil {
		return err
	}
	return k.Update(ctx, widget)
}

func (k *partsKeeper) resize(ctx context.Context, widget *Widget, replicas int) error {
	existing := &corev1.ConfigMapList{}
	if err := k.live.List(ctx, existing, client.InNamespace(widget.Namespace), partsOf(widget.Name)); err != nil {
		return err
	}
	var missing []string
	for index := range replicas {
		missing = append(missing, fmt.Sprintf("%s-%d", widget.Name, index))
	}
	var surplus []corev1.ConfigMap
	for _, part := range existing.Items {
		if index := slices.Index(missing, part.Name); index >= 0 {
			missing = slices.Delete(missing, index, index+1)
		} else {
			surplus = append(surplus, part)
		}
	}
	if len(missing)+len(surplus) > 0 && !k.flaw.has(trustsCache) {
		if err := k.checkCurrent(ctx, widget); err != nil {
			return err
		}
	}
	for _, name := range missing {
		part := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: name, Labels: partsOf(widget.Name)}}
		if err := client.IgnoreAlreadyExists(k.Create(ctx, part)); err != nil {
			return err
		}
	}
	for _, part := range surplus {
		if err := client.IgnoreNotFound(k.Delete(ctx, &part)); err != nil {
			return err
		}
	}
	return nil
}

func (k *partsKeeper) checkCurrent(ctx context.Context, cached *Widget) error {
	current := &Widget{}
	if err := k.live.Get(ctx, client.ObjectKeyFromObject(cached), current); err != nil {
		return err
	}
	if current.ResourceVersion != cached.ResourceVersion {
		return errors.New("the cache is behind")
	}
	return nil
}
